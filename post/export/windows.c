// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/export/windows.h"

#include "common/intervals.h"
#include "post/profile/tally.h"

enum window_option {
	WINDOW_SKIP,
	WINDOW_COUNT,
	WINDOW_EVERY,
};

static uint64_t recorded_option(const struct replay *replay, enum window_option which)
{
	char *rest = (char *)(nrm_trace_property(replay->trace, "window") ?: "");
	uint64_t value = 0;

	for (enum window_option at = 0; at <= which; at++)
		value = g_ascii_strtoull(rest, &rest, 10);
	return value;
}

uint64_t recorded_skip(const struct replay *replay)
{
	return recorded_option(replay, WINDOW_SKIP);
}

bool recorded_in_windows(const struct replay *replay)
{
	return recorded_option(replay, WINDOW_EVERY) > recorded_option(replay, WINDOW_COUNT) ||
	       nrm_trace_property(replay->trace, INTERVALS_PROPERTY);
}

struct cutting {
	GArray *windows;
	struct piece open;
};

static void end_window(struct cutting *cutting)
{
	if (cutting->open.count)
		g_array_append_val(cutting->windows, cutting->open);
	cutting->open.skip += cutting->open.count;
	cutting->open.count = 0;
}

static void cut_at_skips(void *context, const struct nrm_batch *batch)
{
	struct cutting *cutting = context;

	cutting->open.count += batch->instructions;
	if (batch->event && batch->event->kind == NRM_EVENT_GAP &&
	    batch->event->gap.reason == NRM_GAP_SKIPPED)
		end_window(cutting);
}

struct nrm_error *windows_of_piece(struct replay *replay, const struct piece *piece,
				   GArray *windows)
{
	struct cutting cutting = { windows, *piece };

	/* A trace of the first release does not say how it was recorded. */
	if (recorded_in_windows(replay) || !nrm_trace_property(replay->trace, "window")) {
		cutting.open.count = 0;
		NRM_TRY(replay_select(replay, piece->tid, piece->skip, piece->count));
		NRM_TRY(replay_each(replay, cut_at_skips, &cutting));
	}
	end_window(&cutting);
	return NULL;
}

struct share {
	uint32_t part;
	int32_t tid;
	uint64_t skip, warmup, count;
};

struct progress {
	int64_t tid;
	uint64_t instructions;
};

struct census {
	const struct trace_part *parts;
	size_t count;
	struct tally shares, threads;
};

static uint64_t overlap(const struct nrm_batch *batch, uint64_t first, uint64_t end)
{
	first = MAX(first, batch->position);
	end = MIN(end, batch->position + batch->instructions);
	return first < end ? end - first : 0;
}

static void count_shares(void *context, const struct nrm_batch *batch)
{
	struct census *census = context;
	struct progress *thread;

	if (!batch->instructions)
		return;
	thread = TALLY_AT(&census->threads, struct progress, .tid = batch->event->task->tid);
	for (size_t i = 0; i < census->count; i++) {
		const struct trace_part *part = &census->parts[i];
		struct share *share;

		if (!overlap(batch, part->first, part->end))
			continue;
		share = TALLY_AT(&census->shares, struct share, .part = i,
				 .tid = batch->event->task->tid);
		if (!share->warmup && !share->count)
			share->skip = thread->instructions + overlap(batch, 0, part->first);
		share->warmup += overlap(batch, part->first, part->start);
		share->count += overlap(batch, part->start, part->end);
	}
	thread->instructions += batch->instructions;
}

/* The one thread that has instructions, or 0. */
static int32_t only_thread(const struct replay *replay)
{
	const struct nrm_task *task;
	int32_t tid = 0;

	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++) {
		if (task->instructions && tid && task->tid != tid)
			return 0;
		tid = task->instructions ? task->tid : tid;
	}
	return tid;
}

static void offer(struct trace_part *part, const struct share *share)
{
	if (share->count > part->piece.count - part->warmup) {
		part->piece =
			(struct piece){ share->tid, share->skip, share->warmup + share->count };
		part->warmup = share->warmup;
	}
}

static struct nrm_error *find_threads(struct replay *replay, struct trace_part *parts, size_t count)
{
	const int32_t only = only_thread(replay), wanted = replay->settings.tid;
	struct census census = { parts, count, TALLY_NEW(struct share, skip),
				 TALLY_NEW(struct progress, instructions) };
	struct nrm_error *error = NULL;
	uint64_t end = 0;

	for (size_t i = 0; i < count; i++) {
		end = MAX(end, parts[i].end);
		if (only)
			offer(&parts[i], &(struct share){ i, only, parts[i].first,
							  parts[i].start - parts[i].first,
							  parts[i].end - parts[i].start });
	}
	if (!only)
		error = replay_select(replay, 0, 0, end)
				?: replay_each(replay, count_shares, &census);
	for (guint i = 0; i < census.shares.items->len; i++) {
		const struct share *share = &TALLY_ITEMS(census.shares, struct share)[i];

		if (!wanted || share->tid == wanted)
			offer(&parts[share->part], share);
	}
	tally_clear(&census.shares);
	tally_clear(&census.threads);
	return error;
}

/* How many of the run's instructions before a position are in the trace. */
static uint64_t trace_position(const struct replay *replay, const GArray *recorded,
			       uint64_t position)
{
	return MIN(recorded ? intervals_covered(recorded, position)
			    : position - MIN(recorded_skip(replay), position),
		   replay->info->instructions);
}

struct nrm_error *parts_of_intervals(struct replay *replay, const GArray *intervals,
				     uint64_t warmup, struct trace_part *parts)
{
	const char *text = nrm_trace_property(replay->trace, INTERVALS_PROPERTY);
	g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
	g_autoptr(GArray) recorded = NULL;

	if (text)
		NRM_TRY(intervals_parse(replay->path, lines, &recorded));
	else if (recorded_in_windows(replay))
		return nrm_error_new(
			"%s holds only the windows of --every; record it with --intervals",
			replay->path);
	for (guint i = 0; i < intervals->len; i++) {
		const struct interval *interval = &g_array_index(intervals, struct interval, i);
		const uint64_t early = MIN(warmup ?: interval->warmup, interval->start);

		parts[i].first = trace_position(replay, recorded, interval->start - early);
		parts[i].start = trace_position(replay, recorded, interval->start);
		parts[i].end = trace_position(replay, recorded, interval_end(interval));
	}
	NRM_TRY(find_threads(replay, parts, intervals->len));
	for (guint i = 0; i < intervals->len; i++)
		if (!parts[i].piece.count)
			return nrm_error_new(
				"%s has nothing of the interval at %" PRIu64
				"; choose the intervals from a run of the same command, and leave out -tid",
				replay->path, g_array_index(intervals, struct interval, i).start);
	return NULL;
}
