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
};

struct segment {
	uint64_t from;
	uint64_t to;
	void *bytes;
	size_t size;
};

static void clear_segment(void *segment)
{
	g_free(((struct segment *)segment)->bytes);
}

struct call_log *call_log_new(struct view *view)
{
	struct call_log *log = g_new(struct call_log, 1);

	*log = (struct call_log){
		.position = view->from,
		.view = view,
		.recent = g_array_sized_new(false, false, sizeof(struct stay), SEGMENT_STAYS),
		.recent_position = view->from,
		.segments = TABLE_NEW(struct segment),
		.overview = TABLE_NEW(uint32_t),
		.overview_grain = (view->to - view->from) / OVERVIEW_SAMPLES + 1,
		.compressor = ZSTD_createCCtx(),
	};
	g_array_set_clear_func(log->segments, clear_segment);
	return log;
}

void call_log_free(struct call_log *log)
{
	if (!log)
		return;
	ZSTD_freeCCtx(log->compressor);
	g_array_unref(log->overview);
	g_array_unref(log->segments);
	g_array_unref(log->recent);
	g_free(log);
}

static void close_segment(struct call_log *log)
{
	const size_t size = log->recent->len * sizeof(struct stay), room = ZSTD_compressBound(size);
	struct segment segment = { log->recent_position, log->position, g_malloc(room), 0 };

	segment.size =
		ZSTD_compressCCtx(log->compressor, segment.bytes, room, log->recent->data, size, 1);
	if (ZSTD_isError(segment.size))
		g_error("cannot compress: %s", ZSTD_getErrorName(segment.size));
	segment.bytes = g_realloc(segment.bytes, segment.size);
	g_array_append_val(log->segments, segment);
	log->recent->len = 0;
	log->recent_position = log->position;
}

void call_log_change(struct call_log *log, uint32_t node, uint64_t position)
{
	position = MIN(position, log->view->to);
	while (log->position < position) {
		const uint32_t length = MIN(position - log->position, UINT32_MAX);

		g_array_index(log->recent, struct stay, log->recent->len++) =
			(struct stay){ length, log->node };
		log->position += length;
		if (log->recent->len == SEGMENT_STAYS)
			close_segment(log);
	}
	while (log->view->from + log->overview->len * log->overview_grain < position)
		g_array_append_val(log->overview, log->node);
	log->node = node;
}

void call_log_finish(struct call_log *log)
{
	call_log_change(log, 0, log->view->to);
	close_segment(log);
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
		const struct nrm_call_node *node = callstack_node(view->stacks, level->node);
		const uint32_t id =
			node->function
				? catalog_function(&view->catalog,
						   replay_function(view->replay, node->function))
				: view_thread(view,
					      nrm_reader_task(view->replay->reader, node->task));

		json_append_triple(json_array_get(chart->rows, chart->open - 1),
				   level->start - MAX(level->last_end, chart->from),
				   position - level->start, id);
		level->last_end = position;
	}
}

static void enter_node(struct chart *chart, uint32_t id, uint64_t position)
{
	const struct callstack *stacks = chart->view->stacks;
	const struct nrm_call_node *leaf = callstack_node(stacks, id), *common = leaf;
	uint32_t kept;

	for (uint32_t at = id;
	     common && (common->depth >= chart->open || level_at(chart, common->depth)->node != at);
	     common = callstack_node(stacks, at))
		at = common->parent;
	kept = common ? common->depth + 1 : 0;
	close_boxes(chart, kept, position);
	chart->open = leaf ? leaf->depth + 1 : 0;
	for (uint32_t depth = chart->open; depth-- > kept;
	     id = callstack_node(stacks, id)->parent) {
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
		size = ZSTD_decompress(stays, SEGMENT_STAYS * sizeof(*stays), segment->bytes,
				       segment->size);
		if (ZSTD_isError(size))
			g_error("cannot decompress: %s", ZSTD_getErrorName(size));
		for (size_t k = 0; k < size / sizeof(*stays) && next < chart->to; k++) {
			end += stays[k].length;
			if (end <= next)
				continue;
			enter_node(chart, stays[k].node, next);
			next += (end - next + chart->grain - 1) / chart->grain * chart->grain;
		}
	}
}

static void chart_overview(const struct call_log *log, struct chart *chart)
{
	for (uint64_t at = chart->from; at < chart->to && chart->boxes_left > 0; at += chart->grain)
		enter_node(chart,
			   g_array_index(log->overview, uint32_t,
					 (at - log->view->from) / log->overview_grain),
			   at);
}

json_t *call_log_chart(struct call_log *log, uint64_t from, uint64_t to, guint most_boxes)
{
	const uint64_t span = to - from;

	for (uint64_t grain = 1;;
	     grain = MAX(2 * grain, span / MAX(most_boxes / 2, CHART_SAMPLES))) {
		g_autoptr(GArray) levels = TABLE_NEW(struct level);
		struct chart chart = { log->view, from, to,	      grain,
				       levels,	  0,	json_array(), most_boxes };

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
