// SPDX-License-Identifier: MIT
#include "perfometer/server/history.h"

#include <math.h>

/* The entries of a series, or the marks, that all histories may have together, and one at least. */
#define SHARED_ENTRIES (1 << 20)
#define MIN_ENTRIES 4096
#define MAX_ENTRIES (1 << 18)
#define MAX_SERIES (2 * WIRE_MAX_METRICS)
#define MAX_PHASE_TOTALS 12
#define UNKNOWN_PHASE_COLOR 0x808080
#define UNKNOWN_PHASE_LABEL "(marks left out)"
/* Alone, a sample narrower than this part of a graph's cell would be a spike that dwarfs the rest.
 */
#define NARROWEST_IN_CELL 0.01

/* Both kinds of entry start with their time. */
struct point {
	double end;
	float span;
	float value;
};

struct mark {
	double time;
	uint32_t color;
	char *label;
};

struct history {
	GHashTable *series; /* Of GArrays of struct point. */
	GArray *marks;
	double sampled, sampled_before; /* Where the last two samples ended. */
	double merged; /* Points up to this time may be means over several phases. */
};

static unsigned int history_count;

static unsigned int entry_limit(void)
{
	return CLAMP(SHARED_ENTRIES / history_count, MIN_ENTRIES, MAX_ENTRIES);
}

static void clear_mark(void *mark)
{
	g_ref_string_release(((struct mark *)mark)->label);
}

struct history *history_new(void)
{
	struct history *history = g_new0(struct history, 1);

	history->series = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						(GDestroyNotify)g_array_unref);
	history->marks = g_array_new(false, false, sizeof(struct mark));
	g_array_set_clear_func(history->marks, clear_mark);
	history_count++;
	return history;
}

void history_free(struct history *history)
{
	g_hash_table_unref(history->series);
	g_array_unref(history->marks);
	g_free(history);
	history_count--;
}

/* The index of the first entry that is later than `time`. */
static unsigned int first_after(GArray *entries, double time)
{
	unsigned int low = 0, high = entries->len, size = g_array_get_element_size(entries);

	while (low < high) {
		unsigned int middle = low + (high - low) / 2;

		if (*(const double *)(entries->data + (size_t)middle * size) > time)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Times are rounded on their way here; ones that differ by less than this are the same. */
static double slack(const struct point *point)
{
	return point->span / 1000 + 4e-9;
}

static bool adjoins_next(const GArray *points, unsigned int next)
{
	const struct point *after = &g_array_index(points, struct point, next);

	return next < points->len && after->end - after->span - after[-1].end < slack(after);
}

/*
 * Merges the points from *next on that end in one cell of a grid, up to `limit`. The grid does not
 * move with the window, so a graph does not shimmer as it scrolls.
 */
static struct point merge_cell(const GArray *points, unsigned int *next, unsigned int limit,
			       double cell, double narrowest)
{
	const struct point *first = &g_array_index(points, struct point, *next), *last;
	double cell_end = (floor(first->end / cell) + 1) * cell, sum = 0, weight = 0;

	do {
		last = &g_array_index(points, struct point, (*next)++);
		sum += (double)last->value * last->span;
		weight += last->span;
	} while ((*next < limit && last[1].end < cell_end) ||
		 (weight < narrowest && adjoins_next(points, *next)));
	return (struct point){ last->end, last->end - first->end + first->span,
			       weight > 0 ? sum / weight : last->value };
}

static void compact(struct history *history, GArray *points)
{
	struct point *all = (struct point *)points->data;
	unsigned int older = points->len / 4 * 3, next = 0, kept = 0;
	double cell = MAX((all[older].end - all[0].end) * 2 / older, 1e-3);

	while (next < older)
		all[kept++] = merge_cell(points, &next, older, cell, 0);
	history->merged = MAX(history->merged, all[kept - 1].end);
	g_array_remove_range(points, kept, older - kept);
}

void history_add_value(struct history *history, const char *metric, double end, double span,
		       double value)
{
	GArray *points = g_hash_table_lookup(history->series, metric);
	struct point point = { end, span, CLAMP(value, -G_MAXFLOAT, G_MAXFLOAT) };

	if (!isfinite(value) || (!points && g_hash_table_size(history->series) >= MAX_SERIES))
		return;
	if (!points) {
		points = g_array_new(false, false, sizeof(point));
		g_hash_table_insert(history->series, g_strdup(metric), points);
	}
	if (points->len + 1 >= entry_limit())
		compact(history, points);
	g_array_append_val(points, point);
	if (end > history->sampled) {
		history->sampled_before = history->sampled;
		history->sampled = end;
	}
}

void history_add_mark(struct history *history, double time, uint32_t color, const char *label)
{
	struct mark mark = { time, color, g_ref_string_new_intern(label) };

	if (history->marks->len + 1 >= entry_limit())
		g_array_remove_range(history->marks, 0, history->marks->len / 4);
	g_array_append_val(history->marks, mark);
}

void history_lose_marks(struct history *history, double time)
{
	const GArray *marks = history->marks;
	double known = history->sampled < time ? history->sampled : history->sampled_before;

	if (marks->len)
		history_add_mark(history,
				 MAX(known, g_array_index(marks, struct mark, marks->len - 1).time),
				 UNKNOWN_PHASE_COLOR, UNKNOWN_PHASE_LABEL);
}

void history_lose_samples(struct history *history, double start, double time)
{
	double known = MAX(history->sampled, start);

	if (time > known)
		history_add_value(history, HISTORY_MISSING, time, time - known, 1);
}

static double cell_of(const struct graph_window *window)
{
	return MAX((window->to - window->from) / window->points, 1e-6);
}

static bool is_crowded(const struct history *history, const struct graph_window *window)
{
	return first_after(history->marks, window->to) - first_after(history->marks, window->from) >
	       window->points;
}

/* The index after the last point, from `first` on, whose middle is in the same phase. */
static unsigned int end_of_phase(const struct history *history, GArray *points, unsigned int first)
{
	const struct point *all = (const struct point *)points->data;
	unsigned int mark = first_after(history->marks, all[first].end - all[first].span / 2), end;
	double change;

	if (mark == history->marks->len)
		return points->len;
	change = g_array_index(history->marks, struct mark, mark).time;
	end = first_after(points, change);
	return end + (end < points->len && all[end].end - all[end].span / 2 < change);
}

json_t *history_values(const struct history *history, const char *metric,
		       const struct graph_window *window)
{
	GArray *points = g_hash_table_lookup(history->series, metric);
	bool keeps_phases_apart = !is_crowded(history, window);
	json_t *values = json_array();
	unsigned int next, limit, phase_end = 0;

	if (!points)
		return values;
	next = first_after(points, window->from);
	limit = first_after(points, window->to);
	if (limit < points->len) {
		const struct point *across = &g_array_index(points, struct point, limit);

		limit += across->end - across->span < window->to;
	}
	while (next < limit) {
		struct point point;

		if (next >= phase_end)
			phase_end =
				keeps_phases_apart ? end_of_phase(history, points, next) : limit;
		point = merge_cell(points, &next, MIN(limit, phase_end), cell_of(window),
				   NARROWEST_IN_CELL * cell_of(window));
		json_array_append_new(values, json_pack("[fff]", point.end - point.span, point.end,
							(double)point.value));
	}
	return values;
}

json_t *history_phases(const struct history *history, const struct graph_window *window)
{
	unsigned int first = first_after(history->marks, window->from);
	unsigned int limit = first_after(history->marks, window->to);
	bool crowded = is_crowded(history, window);
	double cell = cell_of(window);
	json_t *phases = json_array();

	for (unsigned int i = first ? first - 1 : 0; i < limit; i++) {
		const struct mark *mark = &g_array_index(history->marks, struct mark, i);

		/* Of too many, those in force at the grid's lines stand for the rest. */
		if (crowded && i + 1 < limit &&
		    floor(mark->time / cell) == floor(mark[1].time / cell))
			continue;
		json_array_append_new(
			phases, json_pack("[fis]", mark->time, (int)mark->color, mark->label));
	}
	return phases;
}

/* What lies of a point between two times. */
static double overlap(const struct point *point, double from, double to)
{
	double seconds = MIN(point->end, to) - MAX(point->end - point->span, from);

	if (seconds > MAX(point->span - slack(point), point->span / 2))
		return point->span;
	return seconds < slack(point) ? 0 : seconds;
}

/* The points that may lie between two times are from the result up to *ret_end. */
static const struct point *points_between(GArray *points, double from, double to,
					  const struct point **ret_end)
{
	const struct point *all = points ? (const struct point *)points->data : NULL;

	*ret_end = points ? all + MIN(first_after(points, to) + 1, points->len) : NULL;
	return points ? all + first_after(points, from) : NULL;
}

static double seconds_in(GArray *points, double from, double to)
{
	const struct point *end, *point = points_between(points, from, to, &end);
	double seconds = 0;

	for (; point != end; point++)
		seconds += overlap(point, from, to);
	return seconds;
}

struct phase_total {
	const struct mark *mark;
	double seconds, measured, sum;
};

struct phase_series {
	GArray *values, *pauses, *gaps;
	double merged;
};

static void add_to_total(struct phase_total *total, const struct phase_series *series, double from,
			 double to)
{
	const struct point *end, *point = points_between(series->values, from, to, &end);

	total->seconds += MAX(0, to - from - seconds_in(series->pauses, from, to) -
					 seconds_in(series->gaps, from, to));
	for (; point != end; point++) {
		double seconds = overlap(point, from, to);

		if (point->end <= series->merged && seconds < point->span)
			continue;
		seconds -= seconds_in(series->pauses, MAX(from, point->end - point->span),
				      MIN(to, point->end));
		if (seconds < MIN(slack(point), point->span))
			continue;
		total->measured += seconds;
		total->sum += seconds * point->value;
	}
}

static guint hash_phase(const void *key)
{
	return g_direct_hash(((const struct mark *)key)->label) ^ ((const struct mark *)key)->color;
}

/* Labels are interned. */
static gboolean is_same_phase(const void *a, const void *b)
{
	const struct mark *first = a, *second = b;

	return first->label == second->label && first->color == second->color;
}

static int longest_first(const void *a, const void *b)
{
	const struct phase_total *first = a, *second = b;

	return (first->seconds < second->seconds) - (first->seconds > second->seconds);
}

json_t *history_phase_totals(const struct history *history, const char *metric,
			     const struct graph_window *window, unsigned int *ret_more)
{
	const struct phase_series series = { g_hash_table_lookup(history->series, metric),
					     g_hash_table_lookup(history->series, HISTORY_PAUSED),
					     g_hash_table_lookup(history->series, HISTORY_MISSING),
					     history->merged };
	g_autoptr(GHashTable) totals =
		g_hash_table_new_full(hash_phase, is_same_phase, NULL, g_free);
	unsigned int first = first_after(history->marks, window->from);
	unsigned int limit = first_after(history->marks, window->to);
	g_autoptr(GList) sorted = NULL;
	json_t *rows = json_array();

	for (unsigned int i = first ? first - 1 : 0; i < limit; i++) {
		struct mark *mark = &g_array_index(history->marks, struct mark, i);
		struct phase_total *total = g_hash_table_lookup(totals, mark);

		if (!total) {
			total = g_new0(struct phase_total, 1);
			total->mark = mark;
			g_hash_table_insert(totals, mark, total);
		}
		add_to_total(total, &series, MAX(mark->time, window->from),
			     i + 1 < limit ? mark[1].time : window->to);
	}
	sorted = g_list_sort(g_hash_table_get_values(totals), longest_first);
	for (GList *node = sorted; node && json_array_size(rows) < MAX_PHASE_TOTALS;
	     node = node->next) {
		const struct phase_total *total = node->data;

		json_array_append_new(rows, json_pack("[isfff]", (int)total->mark->color,
						      total->mark->label, total->seconds,
						      total->measured, total->sum));
	}
	*ret_more = g_hash_table_size(totals) - json_array_size(rows);
	return rows;
}
