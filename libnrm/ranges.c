// SPDX-License-Identifier: MIT
#include "libnrm/ranges.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* Ranges that overlap count as equal, so a search for any range finds one that it overlaps. */
static int compare_ranges(const void *left, const void *right)
{
	const struct nrm_range *a = left, *b = right;

	return a->end <= b->start ? -1 : a->start >= b->end;
}

static struct nrm_range *any_within(const struct nrm_ranges *ranges, uint64_t start, uint64_t end)
{
	struct nrm_range **found = start < end ? tfind(&(struct nrm_range){ start, end },
						       &ranges->root, compare_ranges)
					       : NULL;

	return found ? *found : NULL;
}

static bool insert_part(struct nrm_ranges *ranges, const struct nrm_range *item, uint64_t start,
			uint64_t end)
{
	if (start >= end)
		return true;

	struct nrm_range *part = malloc(ranges->item_size);

	if (!part)
		return false;
	memcpy(part, item, ranges->item_size);
	*part = (struct nrm_range){ start, end };
	if (ranges->trimmed && start != item->start)
		ranges->trimmed(part, start - item->start);
	if (tsearch(part, &ranges->root, compare_ranges))
		return true; /* NOLINT(clang-analyzer-unix.Malloc): the tree owns it. */
	free(part);
	return false;
}

bool nrm_ranges_remove(struct nrm_ranges *ranges, uint64_t start, uint64_t end)
{
	struct nrm_range *old;
	bool kept = true;

	while ((old = any_within(ranges, start, end))) {
		tdelete(old, &ranges->root, compare_ranges);
		kept &= insert_part(ranges, old, old->start, start);
		kept &= insert_part(ranges, old, end, old->end);
		free(old);
	}
	return kept;
}

bool nrm_ranges_put(struct nrm_ranges *ranges, const void *item)
{
	const struct nrm_range *range = item;

	return nrm_ranges_remove(ranges, range->start, range->end) &&
	       insert_part(ranges, range, range->start, range->end);
}

void nrm_ranges_clear(struct nrm_ranges *ranges)
{
	tdestroy(ranges->root, free);
	ranges->root = NULL;
}

void *nrm_ranges_find(const struct nrm_ranges *ranges, uint64_t address)
{
	return any_within(ranges, address, address + 1);
}

void *nrm_ranges_next(const struct nrm_ranges *ranges, uint64_t address)
{
	struct nrm_range *best = NULL, *found;

	while ((found = any_within(ranges, address, best ? best->start : UINT64_MAX)))
		best = found;
	return best;
}

void *nrm_ranges_previous(const struct nrm_ranges *ranges, uint64_t address)
{
	struct nrm_range *best = NULL, *found;

	while ((found = any_within(ranges, best ? best->end : 0, address)))
		best = found;
	return best;
}
