/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Weights, each filed under a key, a slice of the timeline and a track. */
#ifndef POST_VIEWER_CELLS_H
#define POST_VIEWER_CELLS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define CELL_SLICE_BITS 9
#define CELL_TRACK_BITS 23

struct cell {
	uint32_t key;
	uint32_t slice : CELL_SLICE_BITS;
	uint32_t track : CELL_TRACK_BITS;
	uint64_t weight;
};

struct cells {
	GArray *all;
	guint merged; /* How many there were after the last merge. */
	unsigned int shift; /* Each of its slices stands for 2 to this power of those given. */
};

void cells_init(struct cells *cells);
void cells_clear(struct cells *cells);
/* Slices get wider when there would be too many cells for memory. */
void cells_add(struct cells *cells, uint32_t key, uint32_t slice, uint32_t track, uint64_t weight);
/* Sorts them by key, slice and track, and adds up those that agree in all three. */
void cells_merge(struct cells *cells);
/* Joins slices until the shift is this one, and merges. */
void cells_widen(struct cells *cells, unsigned int shift);
/* Appends the cells of a key to another table, under key 0. They must be merged. */
void cells_copy_key(const struct cells *cells, uint32_t key, struct cells *into);

static inline struct cell *cell_at(const struct cells *cells, guint index)
{
	return &g_array_index(cells->all, struct cell, index);
}

#endif
