// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/export/pieces.h"

#include "common/lines.h"
#include "post/io/compress.h"
#include "post/io/numbers.h"
#include "post/io/text.h"

static uint64_t interval = 100000000, warmup;
static const char *simpoints_path;

#define INTERVAL_OPTION                                                                         \
	{                                                                                       \
		"interval", "N", "instructions in an interval (100M)", OPTION_COUNT, &interval, \
			NULL                                                                    \
	}

const struct option_spec interval_options[] = { INTERVAL_OPTION, { 0 } };

const struct option_spec simpoint_options[] = {
	{ "simpoints", "FILE", "write only the intervals that SimPoint chose, a file each",
	  OPTION_TEXT, &simpoints_path, NULL },
	{ "warmup", "N", "start each of these N instructions early", OPTION_COUNT, &warmup, NULL },
	INTERVAL_OPTION,
	{ 0 },
};

uint64_t pieces_interval(void)
{
	return interval;
}

static bool parse_simpoint(char *line, GArray *intervals)
{
	char *rest;
	const char *word = strtok_r(line, " \t\r", &rest);
	uint64_t number;

	if (!word || *word == '#')
		return true;
	if (!g_ascii_string_to_unsigned(word, 10, 0, UINT64_MAX, &number, NULL))
		return false;
	g_array_append_val(intervals, number);
	return true;
}

struct nrm_error *simpoints_parse(const char *name, char **lines, GArray *intervals)
{
	size_t kept = 0;

	for (size_t number = 1; *lines; number++, lines++) {
		if (!parse_simpoint(*lines, intervals))
			return nrm_error_new(
				"line %zu of %s does not start with an interval number; give the file from SimPoint's -saveSimpoints, not its weights",
				number, name);
		if (intervals->len > PIECES_MAX_INTERVALS)
			return nrm_error_new("%s names more than %d intervals; choose fewer", name,
					     PIECES_MAX_INTERVALS);
	}
	if (!intervals->len)
		return nrm_error_new(
			"%s names no interval; give the file from SimPoint's -saveSimpoints", name);
	g_array_sort(intervals, compare_uint64);

	uint64_t *all = (uint64_t *)intervals->data;

	for (size_t i = 0; i < intervals->len; i++)
		if (!kept || all[i] != all[kept - 1])
			all[kept++] = all[i];
	g_array_set_size(intervals, kept);
	return NULL;
}

static struct nrm_error *read_simpoints(const char *path, GArray *intervals)
{
	g_auto(GStrv) lines = NULL;

	NRM_TRY(read_short_text(path, &lines));
	return simpoints_parse(path, lines, intervals);
}

/* The selection in each thread that has instructions in it, in the order in which they started. */
static GArray *thread_pieces(const struct replay *replay)
{
	const struct replay_settings *settings = &replay->settings;
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
	GArray *pieces = TABLE_NEW(struct piece);
	const struct nrm_task *task;
	size_t kept = 0;

	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++) {
		void *place;

		if (settings->tid && task->tid != settings->tid)
			continue;
		if (!g_hash_table_lookup_extended(places, GINT_TO_POINTER(task->tid), NULL,
						  &place)) {
			place = GUINT_TO_POINTER(pieces->len);
			g_hash_table_insert(places, GINT_TO_POINTER(task->tid), place);
		}

		struct piece *piece = TABLE_AT(pieces, struct piece, GPOINTER_TO_UINT(place));

		piece->tid = task->tid;
		piece->count += task->instructions;
	}
	for (size_t i = 0; i < pieces->len; i++) {
		struct piece piece = g_array_index(pieces, struct piece, i);

		if (piece.count > settings->skip && settings->count)
			g_array_index(pieces, struct piece, kept++) =
				(struct piece){ piece.tid, settings->skip,
						MIN(piece.count - settings->skip,
						    settings->count) };
	}
	return g_array_set_size(pieces, kept);
}

/* Makes output.LABEL.qt.xz of output.qt.xz. */
static char *labelled_path(const char *path, const char *prefix, uint64_t number)
{
	const char *name = path_file_name(path);
	const char *end = compress_suffix(name);
	const char *dot = memrchr(name, '.', end - name);

	if (!dot || dot == name)
		dot = end;
	return g_strdup_printf("%.*s.%s%" PRIu64 "%s", (int)(dot - path), path, prefix, number,
			       dot);
}

struct writing {
	struct report_job *job;
	piece_write_fn *write;
	void *context;
};

static struct nrm_error *write_piece(const struct writing *writing, const struct piece *piece,
				     const char *path)
{
	struct replay *replay = writing->job->replay;
	struct output *out;

	NRM_TRY(report_check_output(writing->job, path));
	NRM_TRY(replay_select(replay, piece->tid, piece->skip, piece->count));
	NRM_TRY(output_open(path, &out));
	return output_finish(out, writing->write(writing->context, piece, out));
}

static struct nrm_error *write_threads(const struct writing *writing, const GArray *threads)
{
	const struct piece *pieces = (const struct piece *)threads->data;
	const char *path = writing->job->output_path;

	if (threads->len > 1 && output_is_stream(path))
		return nrm_error_new(
			"the trace has %u threads, and a stream holds one; choose it with -tid, such as -tid %d",
			threads->len, pieces[0].tid);
	for (size_t i = 0; i < threads->len; i++) {
		g_autofree char *own =
			i ? labelled_path(path, "", (uint32_t)pieces[i].tid) : g_strdup(path);

		NRM_TRY(write_piece(writing, &pieces[i], own));
		if (i && i + 1 == threads->len)
			notice("wrote %u files, from %s for thread %d to %s", threads->len, path,
			       pieces[0].tid, own);
	}
	return NULL;
}

static struct nrm_error *write_intervals(const struct writing *writing, const GArray *threads,
					 const char *list)
{
	const struct piece *whole = (const struct piece *)threads->data;
	const char *path = writing->job->output_path;
	g_autoptr(GArray) intervals = TABLE_NEW(uint64_t);

	NRM_TRY(read_simpoints(list, intervals));

	uint64_t highest = g_array_index(intervals, uint64_t, intervals->len - 1);

	if (highest > (whole->count - 1) / interval)
		return nrm_error_new("%s names interval %" PRIu64
				     ", but thread %d ends in interval %" PRIu64
				     "; give the -interval, -tid and -skip that -bbv had",
				     list, highest, whole->tid, (whole->count - 1) / interval);
	if (intervals->len > 1 && output_is_stream(path))
		return nrm_error_new(
			"%s names %u intervals, and a stream holds one; name a file with -o", list,
			intervals->len);
	if (threads->len > 1)
		notice("the intervals are those of thread %d; -tid chooses another", whole->tid);
	for (size_t i = 0; i < intervals->len; i++) {
		uint64_t number = g_array_index(intervals, uint64_t, i);
		uint64_t start = whole->skip + number * interval;
		uint64_t early = MIN(warmup, start);
		uint64_t length = MIN(interval, whole->count - number * interval);
		const struct piece piece = { whole->tid, start - early, early + length };
		g_autofree char *own = output_is_stream(path)
					       ? g_strdup(path)
					       : labelled_path(path, "interval", number);

		NRM_TRY(write_piece(writing, &piece, own));
		notice("%s holds %" PRIu64 " instructions of warm-up, then %" PRIu64, own, early,
		       length);
	}
	return NULL;
}

struct nrm_error *pieces_write(struct report_job *job, piece_write_fn *write, void *context)
{
	const struct writing writing = { job, write, context };
	const char *list = job->argument ? job->argument : simpoints_path;
	g_autoptr(GArray) threads = thread_pieces(job->replay);

	if (!interval)
		return nrm_error_new("an interval cannot be empty; give -interval 1 or more");
	if (warmup && !list)
		return nrm_error_new("-warmup applies to chosen intervals; add -simpoints FILE");
	if (!threads->len)
		return nrm_error_new(
			"the selection holds no instructions; 'post -stats' says how many each thread has, for -tid, -skip and -count");
	return list ? write_intervals(&writing, threads, list) : write_threads(&writing, threads);
}
