// SPDX-License-Identifier: MIT
#include "perfometer/server/replay.h"

#include <string.h>

#include "perfometer/server/recorder.h"

#define STILL_RUNNING "was running when the recording ended"

/* A value holds from the sample before it, or from the start or the gap before that. */
struct playback {
	struct program *program;
	double interval_start, interval_end;
	GHashTable *metrics;
};

static const char *property(const struct nrm_reader *reader, char *key, const char *otherwise)
{
	const char *value = nrm_reader_property(reader, key);

	g_free(key);
	return value ? value : otherwise;
}

static json_t *read_details(const struct nrm_reader *reader, const struct nrm_event *first)
{
	const char *text = property(
		reader, g_strdup_printf(PROPERTY_DETAILS, first->task->pid, first->time), "");
	enum wire_type type;
	json_t *details = NULL;

	nrm_error_free(wire_message_parse(text, strlen(text), &type, &details));
	if (details)
		return details;
	return json_pack("{si so}", "pid", first->task->pid, "name",
			 wire_string(first->task->process_name, WIRE_MAX_NAME));
}

static struct playback *start_playback(const struct nrm_reader *reader,
				       const struct nrm_event *first)
{
	struct playback *playback = g_new0(struct playback, 1);
	struct program *program = playback->program = program_new();

	program->details = read_details(reader, first);
	program->metrics = json_array();
	program->start = program->last = playback->interval_end = first->time / 1e9;
	program_set_state(program, PROGRAM_ENDED, STILL_RUNNING);
	playback->metrics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return playback;
}

static void end_playback(void *data)
{
	struct playback *playback = data;

	g_hash_table_unref(playback->metrics);
	g_free(playback);
}

static void play_value(const struct nrm_reader *reader, struct playback *playback, const char *name,
		       double value)
{
	struct program *program = playback->program;

	/* It was given up, and then came back with its journal. */
	if (program->state == PROGRAM_LOST)
		program_set_state(program, PROGRAM_ENDED, STILL_RUNNING);
	if (program->last > playback->interval_end) {
		playback->interval_start = playback->interval_end;
		playback->interval_end = program->last;
	}
	if (playback->interval_start)
		history_add_value(program->history, name, program->last,
				  program->last - playback->interval_start, value);
	if (!strcmp(name, HISTORY_PAUSED) || g_hash_table_contains(playback->metrics, name) ||
	    g_hash_table_size(playback->metrics) >= WIRE_MAX_METRICS)
		return;
	g_hash_table_add(playback->metrics, g_strdup(name));
	json_array_append_new(
		program->metrics,
		json_pack("{ss so so sb ss}", "name", name, "title",
			  wire_string(property(reader, g_strdup_printf(PROPERTY_TITLE, name), name),
				      WIRE_MAX_NAME),
			  "unit",
			  wire_string(property(reader, g_strdup_printf(PROPERTY_UNIT, name), ""),
				      WIRE_MAX_NAME),
			  "on", true, "problem", ""));
}

static void play_gap(struct playback *playback, const struct nrm_event *event, const char *text)
{
	struct program *program = playback->program;

	if (event->gap.reason == NRM_GAP_BUFFER_FULL) {
		history_lose_marks(program->history, program->last);
		if (!program->skipped_marks)
			program_note(program, "error", "some of its marks were left out");
		program->skipped_marks += event->gap.count;
		return;
	}
	playback->interval_end = program->last;
	history_lose_samples(program->history, program->start, program->last);
	if (event->gap.count) {
		program_note(program, "error", "%" G_GUINT64_FORMAT " %s before %.1f s are missing",
			     event->gap.count, text, program->last - program->start);
	} else {
		g_autofree char *remark =
			g_strdup_printf("The rest of its run is missing: %s", text);

		program_set_state(program, PROGRAM_LOST, remark);
	}
}

static void play(const struct nrm_reader *reader, struct playback *playback,
		 const struct nrm_event *event)
{
	struct program *program = playback->program;
	g_autofree char *text = g_utf8_make_valid(event->text, -1);

	program->last = MAX(program->last, event->time / 1e9);
	if (event->kind == NRM_EVENT_COUNTER)
		play_value(reader, playback, text, event->counter.value);
	else if (event->kind == NRM_EVENT_MARK)
		history_add_mark(program->history, program->last, event->mark.color & 0xffffff,
				 text);
	else if (event->kind == NRM_EVENT_GAP)
		play_gap(playback, event, text);
	else if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_DETACH)
		program_set_state(program, PROGRAM_ENDED, text);
}

static struct nrm_error *play_all(struct nrm_reader *reader, const char *path)
{
	g_autoptr(GHashTable) playbacks = g_hash_table_new_full(NULL, NULL, NULL, end_playback);
	const struct nrm_event *event;

	if (!(nrm_reader_info(reader)->capabilities & NRM_CAP_COUNTERS))
		return nrm_error_new(
			"%s has no counters; record one with perf_server -f, or read this one with post",
			path);
	for (;;) {
		struct playback *playback;

		NRM_TRY(nrm_reader_next(reader, &event));
		if (!event)
			return NULL;
		playback = g_hash_table_lookup(playbacks, event->task);
		if (!playback) {
			playback = start_playback(reader, event);
			g_hash_table_insert(playbacks, (void *)event->task, playback);
		}
		play(reader, playback, event);
	}
}

/* The ranks of a job start within moments of each other, in any order. */
static int compare_ranks(const void *a, const void *b)
{
	uint64_t first = wire_count((*(struct program *const *)a)->details, "rank");
	uint64_t second = wire_count((*(struct program *const *)b)->details, "rank");

	return (first > second) - (first < second);
}

struct nrm_error *replay_load(const char *path, bool *ret_damaged)
{
	struct nrm_reader *reader;
	struct nrm_error *error;

	NRM_TRY(nrm_reader_open(path, &reader));
	error = play_all(reader, path);
	*ret_damaged = !error && nrm_reader_damage(reader);
	if (*ret_damaged)
		program_note(NULL, "error", "%s is not whole: %s", path, nrm_reader_damage(reader));
	if (!error && nrm_reader_property(reader, PROPERTY_NOTICES))
		program_note(NULL, "error", "%s", nrm_reader_property(reader, PROPERTY_NOTICES));
	nrm_reader_close(reader);
	g_ptr_array_sort(programs, compare_ranks);
	return error;
}
