/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The events that carry no weight: marks, counters, gaps, and the totals of the summary. */
#ifndef POST_VIEWER_TIMELINE_H
#define POST_VIEWER_TIMELINE_H

#include "post/viewer/view.h"

#define TIMELINE_GAP_REASONS 32
#define TIMELINE_STACK_ENDS (NRM_STACK_MISSING + 1)

struct timeline {
	struct view *view;
	json_t *moments;
	struct tally moment_places;
	GPtrArray *counters;
	GHashTable *counter_set;
	uint64_t samples;
	uint64_t stack_ends[TIMELINE_STACK_ENDS];
	uint64_t gaps[TIMELINE_GAP_REASONS];
	uint64_t gap_sizes[TIMELINE_GAP_REASONS];
	uint64_t syscalls;
	uint64_t marks;
	uint64_t marks_left_out;
	uint64_t counter_values;
	uint64_t counter_values_left_out;
};

struct timeline *timeline_new(struct view *view);
void timeline_free(struct timeline *timeline);
void timeline_feed(struct timeline *timeline, const struct nrm_event *event);
/* Sets "moments" and "counters". */
void timeline_to_json(const struct timeline *timeline, json_t *document);
/* Sets "facts", "totals" and "missing". */
void summary_to_json(struct view *view, json_t *document);

/* A few words on an event that interrupts the instructions, or NULL. The caller frees them. */
char *event_summary(const struct nrm_event *event);

#endif
