/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/cells.h"

#include <stdlib.h>

#include "post/io/numbers.h"

#define FIRST_MERGE (1U << 20)
#define MOST_CELLS (8U << 20)

void cells_init(struct cells *cells)
{
	*cells = (struct cells){ .all = g_array_new(false, false, sizeof(struct cell)) };
}

void cells_clear(struct cells *cells)
{
	g_array_unref(cells->all);
}

static uint64_t rank(const struct cell *cell)
{
	return (uint64_t)cell->key << 32 | (uint64_t)cell->slice << CELL_TRACK_BITS | cell->track;
}

static int compare_cells(const void *a, const void *b)
{
	return order_of(rank(a), rank(b));
}

void cells_merge(struct cells *cells)
{
	guint kept = 0;

	g_array_sort(cells->all, compare_cells);
	for (guint i = 0; i < cells->all->len; i++) {
		if (kept && rank(cell_at(cells, kept - 1)) == rank(cell_at(cells, i)))
			cell_at(cells, kept - 1)->weight += cell_at(cells, i)->weight;
		else
			*cell_at(cells, kept++) = *cell_at(cells, i);
	}
	g_array_set_size(cells->all, kept);
	cells->merged = kept;
}

void cells_widen(struct cells *cells, unsigned int shift)
{
	for (guint i = 0; i < cells->all->len; i++)
		cell_at(cells, i)->slice >>= shift - cells->shift;
	cells->shift = shift;
	cells_merge(cells);
}

void cells_add(struct cells *cells, uint32_t key, uint32_t slice, uint32_t track, uint64_t weight)
{
	const struct cell cell = { key, slice >> cells->shift, track, weight };

	g_array_append_val(cells->all, cell);
	if (cells->all->len < MAX(FIRST_MERGE, 3 * (uint64_t)cells->merged))
		return;
	cells_merge(cells);
	while (cells->merged > MOST_CELLS && cells->shift < CELL_SLICE_BITS)
		cells_widen(cells, cells->shift + 1);
}

void cells_copy_key(const struct cells *cells, uint32_t key, struct cells *into)
{
	guint low = 0, high = cells->all->len;

	while (low < high) {
		const guint middle = low + (high - low) / 2;

		if (cell_at(cells, middle)->key < key)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < cells->all->len && cell_at(cells, low)->key == key; low++) {
		struct cell copy = *cell_at(cells, low);

		copy.key = 0;
		g_array_append_val(into->all, copy);
	}
}
