/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * Exact reuse distances: how many other lines were touched since a line last was. Each touch takes
 * the next stamp and gives up the line's old one, so the distance is the number of later stamps
 * that are still in use. A structure of zeros has seen nothing.
 */
#ifndef POST_ANALYSES_MODELS_RECENCY_H
#define POST_ANALYSES_MODELS_RECENCY_H

#include "post/analyses/models/line_map.h"

#define RECENCY_FIRST_TOUCH UINT32_MAX
/* The newest few lines have no stamp, and are searched directly. */
#define RECENCY_FRONT 4
#define RECENCY_LEVELS 7

struct recency {
	uint64_t front[RECENCY_FRONT]; /* The newest first: the complement of a line, or 0. */
	struct line_map stamps;
	uint64_t *lines; /* By stamp. */
	uint64_t *in_use; /* A bit for each stamp. */
	/* Stamps given up, in each word of in_use, in each 16 words, in each 16 of those, and so
	 * on. */
	uint32_t *freed[RECENCY_LEVELS];
	uint32_t next, capacity;
};

/* For a line that was not in the front, and has just pushed `displaced` out of it. */
uint32_t recency_exchange(struct recency *recency, uint64_t line, uint64_t displaced);
/* Touches each line of `later` in the order of its last use there. */
void recency_append(struct recency *recency, const struct recency *later);
void recency_clear(struct recency *recency);

static inline uint32_t recency_touch(struct recency *recency, uint64_t line)
{
	uint64_t carried = ~line;

	for (uint32_t i = 0; i < RECENCY_FRONT; i++) {
		const uint64_t displaced = recency->front[i];

		recency->front[i] = carried;
		if (displaced == ~line)
			return i;
		carried = displaced;
	}
	return carried ? recency_exchange(recency, line, ~carried) : RECENCY_FIRST_TOUCH;
}

#endif
