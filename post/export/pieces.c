// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/export/pieces.h"

#include "common/intervals.h"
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
	{ "simpoints", "FILE",
	  "write only the intervals that -phases or SimPoint chose, a file each", OPTION_TEXT,
	  &simpoints_path, NULL },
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

		piece.skip = settings->last ? piece.count - MIN(settings->last, piece.count)
					    : settings->skip;
		if (piece.count > piece.skip && settings->count) {
			piece.count = MIN(piece.count - piece.skip, settings->count);
			g_array_index(pieces, struct piece, kept++) = piece;
		}
	}
	return g_array_set_size(pieces, kept);
}

/* Where the suffixes of a name such as output.qt.xz start. */
static const char *suffix_of(const char *path)
{
	const char *name = path_file_name(path);
	const char *end = compress_suffix(name);
	const char *dot = memrchr(name, '.', end - name);

	return !dot || dot == name ? end : dot;
}

/* Makes output.LABEL.qt.xz of output.qt.xz. A stream keeps its name. */
static char *labelled_path(const char *path, const char *prefix, uint64_t number)
{
	if (output_is_stream(path))
		return g_strdup(path);
	return g_strdup_printf("%.*s.%s%" PRIu64 "%s", (int)(suffix_of(path) - path), path, prefix,
			       number, suffix_of(path));
}

struct writing {
	struct report_job *job;
	enum pieces_purpose purpose;
	piece_write_fn *write;
	void *context;
	unsigned int files;
	char *first_path, *last_path;
};

static struct nrm_error *write_piece(struct writing *writing, const struct piece *piece,
				     const char *path)
{
	struct replay *replay = writing->job->replay;
	struct output *out;

	NRM_TRY(report_check_output(writing->job, path));
	NRM_TRY(replay_select(replay, piece->tid, piece->skip, piece->count));
	NRM_TRY(output_open(path, &out));
	NRM_TRY(output_finish(out, writing->write(writing->context, piece, out)));
	if (!writing->files++)
		writing->first_path = g_strdup(path);
	g_free(writing->last_path);
	writing->last_path = g_strdup(path);
	return NULL;
}

static struct nrm_error *write_windows(struct writing *writing, const struct piece *thread,
				       const char *path)
{
	g_autoptr(GArray) windows = TABLE_NEW(struct piece);
	const struct piece *pieces;

	if (writing->purpose == PIECES_TO_SIMULATE)
		NRM_TRY(windows_of_piece(writing->job->replay, thread, windows));
	if (windows->len <= 1)
		return write_piece(writing, thread, path);
	pieces = (const struct piece *)windows->data;
	if (output_is_stream(path))
		return nrm_error_new(
			"the trace has %u windows, and a stream holds one; choose it, such as with -skip %" PRIu64
			" -count %" PRIu64,
			windows->len, pieces[1].skip, pieces[1].count);
	for (size_t i = 0; i < windows->len; i++) {
		g_autofree char *own = labelled_path(path, "window", i);

		NRM_TRY(write_piece(writing, &pieces[i], own));
	}
	return NULL;
}

static const struct piece *busiest(const GArray *threads)
{
	const struct piece *pieces = (const struct piece *)threads->data, *found = pieces;

	for (size_t i = 1; i < threads->len; i++)
		if (pieces[i].count > found->count)
			found = &pieces[i];
	return found;
}

static struct nrm_error *write_threads(struct writing *writing, const GArray *threads)
{
	const struct piece *pieces = (const struct piece *)threads->data;
	const struct piece *plain =
		writing->purpose == PIECES_TO_CHOOSE_FROM ? busiest(threads) : pieces;
	const char *path = writing->job->output_path;

	if (threads->len > 1 && output_is_stream(path))
		return nrm_error_new(
			"the trace has %u threads, and a stream holds one; choose it with -tid, such as the busiest with -tid %d",
			threads->len, busiest(threads)->tid);
	NRM_TRY(write_windows(writing, plain, path));
	for (const struct piece *piece = pieces; piece < pieces + threads->len; piece++) {
		g_autofree char *own = labelled_path(path, "", (uint32_t)piece->tid);

		if (piece != plain)
			NRM_TRY(write_windows(writing, piece, own));
	}
	if (writing->files > 1)
		notice("wrote %u files, from %s for thread %d to %s", writing->files,
		       writing->first_path, plain->tid, writing->last_path);
	return NULL;
}

static struct nrm_error *check_stream(const struct writing *writing, const char *list,
				      unsigned int intervals)
{
	if (intervals > 1 && output_is_stream(writing->job->output_path))
		return nrm_error_new(
			"%s names %u intervals, and a stream holds one; name a file with -o", list,
			intervals);
	return NULL;
}

static struct nrm_error *write_simpoints(struct writing *writing, const GArray *threads,
					 const char *list, char **lines)
{
	const struct piece *whole = busiest(threads);
	g_autoptr(GArray) intervals = TABLE_NEW(uint64_t);

	NRM_TRY(simpoints_parse(list, lines, intervals));

	uint64_t highest = g_array_index(intervals, uint64_t, intervals->len - 1);

	if (highest > (whole->count - 1) / interval)
		return nrm_error_new("%s names interval %" PRIu64
				     ", but thread %d ends in interval %" PRIu64
				     "; give the -interval, -tid and -skip that -bbv had",
				     list, highest, whole->tid, (whole->count - 1) / interval);
	NRM_TRY(check_stream(writing, list, intervals->len));
	if (threads->len > 1)
		notice("the intervals are those of the busiest thread, %d; -tid chooses another",
		       whole->tid);
	for (size_t i = 0; i < intervals->len; i++) {
		uint64_t number = g_array_index(intervals, uint64_t, i);
		uint64_t start = whole->skip + number * interval;
		uint64_t early = MIN(warmup, start);
		uint64_t length = MIN(interval, whole->count - number * interval);
		const struct piece piece = { whole->tid, start - early, early + length };
		g_autofree char *own = labelled_path(writing->job->output_path, "interval", number);

		NRM_TRY(write_piece(writing, &piece, own));
		notice("%s holds %" PRIu64 " instructions of warm-up, then %" PRIu64, own, early,
		       length);
	}
	return NULL;
}

static struct nrm_error *write_weights(const struct writing *writing, const GString *rows)
{
	const char *stem = writing->job->output_path;
	g_autofree char *path =
		g_strdup_printf("%.*s.weights", (int)(suffix_of(stem) - stem), stem);
	struct output *out;

	if (output_is_stream(stem))
		return NULL;
	NRM_TRY(report_check_output(writing->job, path));
	NRM_TRY(output_open(path, &out));
	output_printf(
		out, "# Columns: weight, instructions of warm-up, instructions after it, file.\n%s",
		rows->str);
	NRM_TRY(output_close(out));
	notice("wrote %u intervals, and their weights to %s", writing->files, path);
	return NULL;
}

static struct nrm_error *write_weighted(struct writing *writing, const char *list, char **lines)
{
	g_autoptr(GString) rows = g_string_new(NULL);
	g_autoptr(GArray) intervals = NULL;
	g_autofree struct trace_part *parts = NULL;

	NRM_TRY(intervals_parse(list, lines, &intervals));
	NRM_TRY(check_stream(writing, list, intervals->len));
	parts = g_new0(struct trace_part, intervals->len);
	NRM_TRY(parts_of_intervals(writing->job->replay, intervals, warmup, parts));
	for (size_t i = 0; i < intervals->len; i++) {
		const struct piece *piece = &parts[i].piece;
		g_autofree char *own = labelled_path(writing->job->output_path, "interval", i);

		NRM_TRY(write_piece(writing, piece, own));
		g_string_append_printf(rows, "%.6g %" PRIu64 " %" PRIu64 " %s\n",
				       g_array_index(intervals, struct interval, i).weight,
				       parts[i].warmup, piece->count - parts[i].warmup,
				       text_make_printable(own));
	}
	return write_weights(writing, rows);
}

static struct nrm_error *write_all(struct writing *writing)
{
	const struct replay *replay = writing->job->replay;
	const char *list = writing->job->argument ?: simpoints_path;
	const char *recorded = nrm_trace_property(replay->trace, INTERVALS_PROPERTY);
	const bool is_whole = !replay->settings.skip && !replay->settings.last &&
			      replay->settings.count == NRM_ALL;
	g_autoptr(GArray) threads = thread_pieces(replay);
	g_auto(GStrv) lines = NULL;

	if (!interval)
		return nrm_error_new("an interval cannot be empty; give -interval 1 or more");
	if (warmup && !list)
		return nrm_error_new("-warmup applies to chosen intervals; add -simpoints FILE");
	if (!threads->len)
		return nrm_error_new(
			"the selection holds no instructions; 'post -stats' says how many each thread has, for -tid, -skip and -count");
	if (!list && recorded && is_whole && writing->purpose == PIECES_TO_SIMULATE) {
		lines = g_strsplit(recorded, "\n", -1);
		return write_weighted(writing, replay->path, lines);
	}
	if (!list)
		return write_threads(writing, threads);
	NRM_TRY(read_short_text(list, &lines));
	if (!intervals_recognise(lines))
		return write_simpoints(writing, threads, list, lines);
	if (!is_whole)
		return nrm_error_new("%s says where its intervals lie; leave out -skip and -count",
				     list);
	return write_weighted(writing, list, lines);
}

struct nrm_error *pieces_write(struct report_job *job, enum pieces_purpose purpose,
			       piece_write_fn *write, void *context)
{
	struct writing writing = {
		.job = job, .purpose = purpose, .write = write, .context = context
	};
	struct nrm_error *error = write_all(&writing);

	g_free(writing.first_path);
	g_free(writing.last_path);
	return error;
}
