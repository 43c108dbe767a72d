/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/call_log.h"

#include <zstd.h>

#define SEGMENT_STAYS 32768
#define OVERVIEW_SAMPLES (1 << 20)
#define CHART_SAMPLES 4096

/* A stretch of instructions in one node. Node 0 means that they are missing. */
struct stay {
	uint32_t length;
	uint32_t node;
	uint32_t thread;
};

struct segment {
	uint64_t from;
	uint64_t to;
	void *bytes;
	size_t size;
};

/* Of one shard, or of all. */
struct call_log {
	struct view *view;
	GArray *segments;
	GArray *overview; /* The stay at every overview_grain instructions. */
	uint64_t overview_grain;
	/* Of a shard: the stays that are not yet in a segment. */
	struct stay *recent;
	size_t recent_count;
	uint64_t recent_from, position;
	ZSTD_CCtx *compressor;
};

static void *shard_new(void *context)
{
	const struct call_log *whole = context;
	struct call_log *log = g_new(struct call_log, 1);

	*log = (struct call_log){
		.view = whole->view,
		.segments = TABLE_NEW(struct segment),
		.overview = TABLE_NEW(struct stay),
		.overview_grain = whole->overview_grain,
		.recent = g_new(struct stay, SEGMENT_STAYS),
		.compressor = ZSTD_createCCtx(),
	};
	return log;
}

void call_log_free(struct call_log *log)
{
	if (!log)
		return;
	for (guint i = 0; i < log->segments->len; i++)
		g_free(g_array_index(log->segments, struct segment, i).bytes);
	ZSTD_freeCCtx(log->compressor);
	g_array_unref(log->overview);
	g_array_unref(log->segments);
	g_free(log->recent);
	g_free(log);
}

/* An item of the overview holds its index in place of a length. */
static void extend_overview(struct call_log *log)
{
	const uint64_t start = log->view->axis.from, grain = log->overview_grain;
	uint64_t index = (log->recent_from - start + grain - 1) / grain, end = log->recent_from;

	for (const struct stay *stay = log->recent; stay < log->recent + log->recent_count; stay++)
		for (end += stay->length; start + index * grain < end; index++)
			g_array_append_vals(log->overview,
					    &(struct stay){ index, stay->node, stay->thread }, 1);
}

static void close_segment(struct call_log *log)
{
	const size_t size = log->recent_count * sizeof(struct stay),
		     room = ZSTD_compressBound(size);

	if (!size)
		return;

	struct segment segment = { log->recent_from, log->position, g_malloc(room), 0 };

	segment.size =
		ZSTD_compressCCtx(log->compressor, segment.bytes, room, log->recent, size, 1);
	if (ZSTD_isError(segment.size))
		g_error("cannot compress: %s", ZSTD_getErrorName(segment.size));
	segment.bytes = g_realloc(segment.bytes, segment.size);
	g_array_append_val(log->segments, segment);
	extend_overview(log);
	log->recent_count = 0;
	log->recent_from = log->position;
}

static void log_batch(void *shard, const struct nrm_batch *batch)
{
	struct call_log *log = shard;

	if (!batch->span_count)
		return;
	if (batch->position != log->position) {
		close_segment(log);
		log->recent_from = log->position = batch->position;
	}

	const uint32_t thread = view_thread(log->view, batch->event->task);

	for (const struct nrm_span *span = batch->spans; span < batch->spans + batch->span_count;
	     span++) {
		struct stay *last = log->recent_count ? &log->recent[log->recent_count - 1] : NULL;

		if (last && last->node == span->node && last->thread == thread &&
		    last->length < INT32_MAX) {
			last->length += span->count;
		} else {
			if (log->recent_count == SEGMENT_STAYS)
				close_segment(log);
			log->recent[log->recent_count++] =
				(struct stay){ span->count, span->node, thread };
		}
		log->position += span->count;
	}
}

static void merge(void *context, void *argument)
{
	struct call_log *log = context, *shard = argument;

	close_segment(shard);
	g_array_append_vals(log->segments, shard->segments->data, shard->segments->len);
	g_array_set_size(shard->segments, 0);
	for (guint i = 0; i < shard->overview->len; i++) {
		const struct stay *stay = &g_array_index(shard->overview, struct stay, i);

		*TABLE_AT(log->overview, struct stay, stay->length) = *stay;
	}
	call_log_free(shard);
}

struct call_log *call_log_prepare(struct view *view)
{
	struct call_log *log = shard_new(&(struct call_log){
		.view = view,
		.overview_grain = (view->axis.to - view->axis.from) / OVERVIEW_SAMPLES + 1 });

	replay_add(view->replay, &(struct nrm_analysis){ .context = log,
							 .flags = NRM_ANALYSIS_STACKS,
							 .shard_new = shard_new,
							 .batch = log_batch,
							 .merge = merge });
	return log;
}

struct level {
	uint32_t node; /* Of the box that is open at this depth. */
	uint64_t start;
	uint64_t last_end;
};

struct chart {
	struct view *view;
	uint64_t from;
	uint64_t to;
	uint64_t grain;
	GArray *levels;
	uint32_t thread; /* Of the open boxes. */
	uint32_t open; /* How many levels have an open box. */
	json_t *rows;
	int64_t boxes_left;
};

static struct level *level_at(struct chart *chart, uint32_t depth)
{
	return TABLE_AT(chart->levels, struct level, depth);
}

static void close_boxes(struct chart *chart, uint32_t kept, uint64_t position)
{
	struct view *view = chart->view;

	while (json_array_size(chart->rows) < chart->open)
		json_array_append_new(chart->rows, json_array());
	for (; chart->open > kept; chart->open--, chart->boxes_left--) {
		struct level *level = level_at(chart, chart->open - 1);
		const struct nrm_function *function =
			nrm_replay_node(view->replay->core, level->node)->function;
		const uint32_t id =
			function ? catalog_function(&view->catalog, function) : chart->thread;

		json_append_triple(json_array_get(chart->rows, chart->open - 1),
				   level->start - MAX(level->last_end, chart->from),
				   position - level->start, id);
		level->last_end = position;
	}
}

static void enter_stay(struct chart *chart, const struct stay *stay, uint64_t position)
{
	struct nrm_replay *replay = chart->view->replay->core;
	const struct nrm_call_node *leaf = nrm_replay_node(replay, stay->node), *common = leaf;
	uint32_t id = stay->node, kept = 0;

	if (id && chart->open && stay->thread == chart->thread) {
		for (uint32_t at = id;
		     common->depth >= chart->open || level_at(chart, common->depth)->node != at;
		     common = nrm_replay_node(replay, at))
			at = common->parent;
		kept = common->depth + 1;
	}
	close_boxes(chart, kept, position);
	chart->thread = stay->thread;
	chart->open = id ? leaf->depth + 1 : 0;
	for (uint32_t depth = chart->open; depth-- > kept;
	     id = nrm_replay_node(replay, id)->parent) {
		level_at(chart, depth)->node = id;
		level_at(chart, depth)->start = position;
	}
}

static void chart_segments(const struct call_log *log, struct chart *chart)
{
	g_autofree struct stay *stays = g_new(struct stay, SEGMENT_STAYS);
	uint64_t next = chart->from;

	for (guint i = 0; i < log->segments->len && next < chart->to && chart->boxes_left > 0;
	     i++) {
		const struct segment *segment = &g_array_index(log->segments, struct segment, i);
		uint64_t end = segment->from;
		size_t size;

		if (segment->to <= next)
			continue;
		if (segment->from > next) {
			enter_stay(chart, &(struct stay){ 0 }, next);
			next += (segment->from - next + chart->grain - 1) / chart->grain *
				chart->grain;
		}
		size = ZSTD_decompress(stays, SEGMENT_STAYS * sizeof(*stays), segment->bytes,
				       segment->size);
		if (ZSTD_isError(size))
			g_error("cannot decompress: %s", ZSTD_getErrorName(size));
		for (size_t k = 0; k < size / sizeof(*stays) && next < chart->to; k++) {
			end += stays[k].length;
			if (end <= next)
				continue;
			enter_stay(chart, &stays[k], next);
			next += (end - next + chart->grain - 1) / chart->grain * chart->grain;
		}
	}
}

static void chart_overview(const struct call_log *log, struct chart *chart)
{
	for (uint64_t at = chart->from; at < chart->to && chart->boxes_left > 0; at += chart->grain)
		enter_stay(chart,
			   TABLE_AT(log->overview, struct stay,
				    (at - log->view->axis.from) / log->overview_grain),
			   at);
}

json_t *call_log_chart(struct call_log *log, uint64_t from, uint64_t to, guint most_boxes)
{
	const uint64_t span = to - from;

	for (uint64_t grain = 1;;
	     grain = MAX(2 * grain, span / MAX(most_boxes / 2, CHART_SAMPLES))) {
		g_autoptr(GArray) levels = TABLE_NEW(struct level);
		struct chart chart = { .view = log->view,
				       .from = from,
				       .to = to,
				       .grain = grain,
				       .levels = levels,
				       .rows = json_array(),
				       .boxes_left = most_boxes };

		if (grain > 1 && grain >= log->overview_grain)
			chart_overview(log, &chart);
		else
			chart_segments(log, &chart);
		if (chart.boxes_left > 0) {
			close_boxes(&chart, 0, to);
			return json_pack("{sI sI sI so}", "from", json_count(from), "to",
					 json_count(to), "grain", json_count(grain), "rows",
					 chart.rows);
		}
		json_decref(chart.rows);
	}
}
