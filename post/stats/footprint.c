// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/stats/footprint.h"

#include <string.h>

#define LINES_PER_PAGE (1U << (FOOTPRINT_PAGE_SHIFT - FOOTPRINT_LINE_SHIFT))
#define PAGES_PER_REGION 16
/* No instruction touches more than 64 GiB; a damaged value must not take for ever. */
#define MAX_LINES_AT_ONCE (1ULL << 30)

struct footprint_region {
	uint64_t number;
	uint32_t space;
	uint64_t lines[PAGES_PER_REGION]; /* A bit a line. */
};

static unsigned int region_hash(const void *key)
{
	const struct footprint_region *region = key;

	return (region->number * 0x9e3779b97f4a7c15 >> 32) + region->space;
}

static gboolean region_equal(const void *left, const void *right)
{
	const struct footprint_region *a = left, *b = right;

	return a->number == b->number && a->space == b->space;
}

struct footprint *footprint_new(void)
{
	struct footprint *footprint = g_new0(struct footprint, 1);

	footprint->regions = g_hash_table_new_full(region_hash, region_equal, g_free, NULL);
	memset(footprint->recent, 0xff, sizeof(footprint->recent));
	return footprint;
}

void footprint_free(struct footprint *footprint)
{
	g_hash_table_unref(footprint->regions);
	g_free(footprint);
}

void footprint_enter(struct footprint *footprint, uint32_t space)
{
	if (space == footprint->space)
		return;
	footprint->space = space;
	footprint->salt = space * 0x9e3779b97f4a7c15;
	footprint->last_region = NULL;
}

static uint64_t *page_bits(struct footprint *footprint, uint64_t page)
{
	struct footprint_region *region = footprint->last_region;

	if (!region || region->number != page / PAGES_PER_REGION) {
		struct footprint_region key;

		key.number = page / PAGES_PER_REGION;
		key.space = footprint->space;
		region = g_hash_table_lookup(footprint->regions, &key);
		if (!region) {
			memset(key.lines, 0, sizeof(key.lines));
			region = g_memdup2(&key, sizeof(key));
			g_hash_table_add(footprint->regions, region);
		}
		footprint->last_region = region;
	}
	return &region->lines[page % PAGES_PER_REGION];
}

void footprint_merge(struct footprint *footprint, const struct footprint *other)
{
	struct footprint_region *region;
	GHashTableIter each;

	g_hash_table_iter_init(&each, other->regions);
	while (g_hash_table_iter_next(&each, (void **)&region, NULL)) {
		footprint_enter(footprint, region->space);
		for (unsigned int i = 0; i < PAGES_PER_REGION; i++) {
			uint64_t *bits =
				page_bits(footprint, region->number * PAGES_PER_REGION + i);

			footprint->pages += !*bits && region->lines[i];
			footprint->lines += __builtin_popcountll(region->lines[i] & ~*bits);
			*bits |= region->lines[i];
		}
	}
}

void footprint_add(struct footprint *footprint, uint64_t first_line, uint64_t last_line)
{
	if (last_line - first_line > MAX_LINES_AT_ONCE)
		return;
	for (uint64_t line = first_line; line <= last_line; line++) {
		uint64_t *recent = &footprint->recent[line % FOOTPRINT_RECENT];

		if (*recent == line + footprint->salt)
			continue;

		uint64_t *bits = page_bits(footprint, line / LINES_PER_PAGE);
		uint64_t bit = 1ULL << line % LINES_PER_PAGE;

		footprint->pages += !*bits;
		footprint->lines += !(*bits & bit);
		*bits |= bit;
		*recent = line + footprint->salt;
	}
}
