/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Counts the distinct cache lines and pages that are touched, in each address space. */
#ifndef POST_STATS_FOOTPRINT_H
#define POST_STATS_FOOTPRINT_H

#include <glib.h>
#include <stdint.h>

#define FOOTPRINT_LINE_SHIFT 6
#define FOOTPRINT_PAGE_SHIFT 12
#define FOOTPRINT_RECENT 16384

struct footprint {
	uint64_t lines;
	uint64_t pages;
	uint32_t space;
	uint64_t salt; /* Of the space. */
	GHashTable *regions;
	struct footprint_region *last_region;
	/* Lines that are counted already, each plus the salt of its space. Most touches end here.
	 */
	uint64_t recent[FOOTPRINT_RECENT];
};

struct footprint *footprint_new(void);
void footprint_free(struct footprint *footprint);
/* Later touches are in this address space. */
void footprint_enter(struct footprint *footprint, uint32_t space);
void footprint_merge(struct footprint *footprint, const struct footprint *other);
void footprint_add(struct footprint *footprint, uint64_t first_line, uint64_t last_line);

/* `size` is at least 1. */
static inline void footprint_touch(struct footprint *footprint, uint64_t address, uint64_t size)
{
	uint64_t first = address >> FOOTPRINT_LINE_SHIFT;
	uint64_t last = (address + size - 1) >> FOOTPRINT_LINE_SHIFT;

	if (G_UNLIKELY((footprint->recent[first % FOOTPRINT_RECENT] ^ (first + footprint->salt)) |
		       (first ^ last)))
		footprint_add(footprint, first, last);
}

#endif
