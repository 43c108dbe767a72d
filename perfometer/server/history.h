/* SPDX-License-Identifier: MIT */
/* What a program's graphs are drawn from. Times are seconds on this host's monotonic clock. */
#ifndef PERFOMETER_SERVER_HISTORY_H
#define PERFOMETER_SERVER_HISTORY_H

#include "perfometer/wire/message.h"

/* The series that have a value while the program is paused, and where its samples are lost. */
#define HISTORY_PAUSED "paused"
#define HISTORY_MISSING "missing"

struct history;

struct graph_window {
	double from, to;
	unsigned int points; /* About how many the answer may have. */
};

struct history *history_new(void);
void history_free(struct history *history);

/*
 * A value that held for the `span` seconds up to `end`. Memory is bounded: the older part of a long
 * series is merged into means, and the oldest of very many marks are forgotten.
 */
void history_add_value(struct history *history, const char *metric, double end, double span,
		       double value);
void history_add_mark(struct history *history, double time, uint32_t color, const char *label);
/* Marks before `time` were left out, so the phase is unknown from the sample before it on. */
void history_lose_marks(struct history *history, double time);
/* Samples before `time` were lost, from the last one on or else from `start`. */
void history_lose_samples(struct history *history, double start, double time);

/* [start, end, value] for each interval. Neighbours are merged by their time-weighted mean. */
json_t *history_values(const struct history *history, const char *metric,
		       const struct graph_window *window);
/* [start, color, label] for each phase, beginning with the one in force at the window's start. */
json_t *history_phases(const struct history *history, const struct graph_window *window);
/*
 * [color, label, seconds, measured seconds, sum] for the longest phases in the window, and
 * *ret_more counts the rest. The sum is of value times seconds. Pauses and gaps are left out.
 */
json_t *history_phase_totals(const struct history *history, const char *metric,
			     const struct graph_window *window, unsigned int *ret_more);

#endif
