/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The calls of a range as rows of boxes, from every stay or from one in each `grain` instructions.
 */
#include "post/viewer/stays.h"

#define CHART_SAMPLES 4096
/* A call that fills fewer samples shares its box with the next call of the same stack. */
#define SHORTEST_BOX 2

struct level {
	uint32_t node; /* Of the box that is open at this depth. */
	uint64_t start;
	uint64_t call_start; /* Of the last call in the box. */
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

		json_t *row = json_array_get(chart->rows, chart->open - 1);

		json_append_count(row, level->start - MAX(level->last_end, chart->from));
		json_append_count(row, position - level->start);
		json_array_append_new(row, json_integer(level->call_start == level->start
								? (json_int_t)id
								: -(json_int_t)id));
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
	for (uint32_t depth = stay->begins; depth < kept; depth++) {
		struct level *level = level_at(chart, depth);

		if (chart->grain == 1 ||
		    position - level->call_start >= SHORTEST_BOX * chart->grain)
			kept = depth;
		else
			level->call_start = position;
	}
	close_boxes(chart, kept, position);
	chart->thread = stay->thread;
	chart->open = id ? leaf->depth + 1 : 0;
	for (uint32_t depth = chart->open; depth-- > kept;
	     id = nrm_replay_node(replay, id)->parent) {
		level_at(chart, depth)->node = id;
		level_at(chart, depth)->start = level_at(chart, depth)->call_start = position;
	}
}

static void chart_segments(const struct call_log *log, struct chart *chart)
{
	g_autofree struct stay *stays = g_new(struct stay, SEGMENT_STAYS);
	uint64_t next = chart->from;
	uint32_t begun = NO_CALL;

	for (guint i = 0; i < log->segments->len && next < chart->to && chart->boxes_left > 0;
	     i++) {
		const struct segment *segment = segment_at(log, i);
		uint64_t end = segment->from;

		if (segment->to <= next)
			continue;
		if (segment->from > next) {
			enter_stay(chart, &(struct stay){ 0 }, next);
			next += (segment->from - next + chart->grain - 1) / chart->grain *
				chart->grain;
		}
		for (size_t k = 0, count = segment_unpack(segment, stays);
		     k < count && next < chart->to; k++) {
			begun = MIN(begun, (uint32_t)stays[k].begins);
			end += stays[k].length;
			if (end <= next)
				continue;
			stays[k].begins = begun;
			begun = NO_CALL;
			enter_stay(chart, &stays[k], next);
			next += (end - next + chart->grain - 1) / chart->grain * chart->grain;
		}
	}
}

static void chart_overview(const struct call_log *log, struct chart *chart)
{
	uint64_t seen = (chart->from - log->view->axis.from) / log->overview_grain;

	for (uint64_t at = chart->from; at < chart->to && chart->boxes_left > 0;
	     at += chart->grain) {
		const uint64_t index = (at - log->view->axis.from) / log->overview_grain;
		struct stay stay = *TABLE_AT(log->overview, struct stay, index);

		for (stay.begins = NO_CALL; seen < index; seen++)
			stay.begins =
				MIN(stay.begins,
				    g_array_index(log->overview, struct stay, seen + 1).begins);
		enter_stay(chart, &stay, at);
	}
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
