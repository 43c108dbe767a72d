/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/diff/layouts.h"

#include <inttypes.h>
#include <string.h>

/* Outside any known mapping, addresses this close are taken to move together. */
#define GRANULE_BITS 20
/* A string function rounds an address down to a multiple of this, at most. */
#define WIDEST_LOAD 256
#define UNMAPPED (1ULL << 63)

struct pair {
	uint64_t areas[2];
	uint64_t shift;
	bool same;
};

void layouts_init(struct layouts *layouts, struct cursor sides[2], bool threaded)
{
	*layouts = (struct layouts){
		.sides = sides,
		.threaded = threaded,
		.pairs = TALLY_NEW(struct pair, shift),
		.epoch = 1,
	};
}

void layouts_clear(struct layouts *layouts)
{
	tally_clear(&layouts->pairs);
}

static bool is_generated(const struct nrm_module *module)
{
	return !module || module->kind == NRM_MODULE_ANONYMOUS;
}

bool sites_match(const struct nrm_site *a, const struct nrm_site *b)
{
	const struct nrm_module *left = a->function->module, *right = b->function->module;

	if (a->facts.length != b->facts.length || is_generated(left) != is_generated(right))
		return false;
	/* Generated code has no address of its own, and holds addresses in its bytes. */
	if (is_generated(left))
		return (a->address - b->address) % PAGE_BYTES == 0 &&
		       a->facts.flow == b->facts.flow;
	if (a->module_address != b->module_address)
		return false;
	/* The kernel patches its code at each boot. */
	if (!(a->function->flags & NRM_FUNCTION_KERNEL) &&
	    memcmp(a->bytes, b->bytes, a->facts.length) != 0)
		return false;
	return !strcmp(a->function->linkage_name, b->function->linkage_name) ||
	       ((a->function->flags | b->function->flags) & NRM_FUNCTION_UNNAMED);
}

void layouts_follow_stack(struct layouts *layouts)
{
	const uint64_t a = layouts->sides[0].stack_pointer, b = layouts->sides[1].stack_pointer;

	if (!a || !b || (a == layouts->stack_pointers[0] && b == layouts->stack_pointers[1]))
		return;
	layouts->stack_pointers[0] = a;
	layouts->stack_pointers[1] = b;
	if (layouts->stack_shift != b - a)
		layouts->epoch++;
	layouts->stack_shift = b - a;
	layouts->stack_shift_known = true;
}

static bool is_argument(const struct cursor *cursor, uint64_t address)
{
	return address >= cursor->arguments[0] && address < cursor->arguments[1];
}

/* The strings of argv, and above them those of environ, lie at a random distance from the frames.
 */
static bool stack_addresses_match(struct layouts *layouts, const struct nrm_site *site,
				  const struct nrm_region *regions[2], const uint64_t addresses[2])
{
	const uint64_t *a = layouts->sides[0].arguments, *b = layouts->sides[1].arguments;
	const uint64_t shift = addresses[1] - addresses[0];
	const bool below_top = shift == regions[1]->origin - regions[0]->origin;
	/* A trace knows only the arguments of a process's last program. */
	const bool has_arguments = a[0] >= regions[0]->start && a[0] < regions[0]->end;

	if (has_arguments && addresses[0] + WIDEST_LOAD >= a[0] &&
	    (shift == b[0] - a[0] ||
	     (addresses[0] + WIDEST_LOAD >= a[1] && (below_top || shift == b[1] - a[1]))))
		return true;
	if (!layouts->stack_shift_known && site_uses_stack_pointer(site)) {
		layouts->stack_shift = shift;
		layouts->stack_shift_known = true;
	}
	return shift == layouts->stack_shift ||
	       (!has_arguments && below_top && addresses[0] > layouts->stack_pointers[0]);
}

struct census {
	uint64_t shape; /* A digest of the sizes of the anonymous regions, in no order. */
	unsigned int rank; /* Anonymous regions of the same size that were mapped earlier. */
	bool has_name;
};

static struct census take_census(const struct cursor *side, const struct nrm_region *own,
				 const char *other_name)
{
	struct census census = { 0 };

	for (const struct nrm_region *region = nrm_regions_next(side->regions, 0); region;
	     region = nrm_regions_next(side->regions, region->end)) {
		const uint64_t size = region->end - region->start;

		if (region->kind != NRM_REGION_ANONYMOUS) {
			census.has_name |= !g_strcmp0(region->name, other_name);
			continue;
		}
		census.shape += size * (size | 1);
		census.rank += size == own->end - own->start && region->serial < own->serial;
	}
	return census;
}

/* Sets the pair from what is mapped. False when that cannot tell. */
static bool pair_regions(struct layouts *layouts, const struct nrm_region *regions[2],
			 struct pair *pair)
{
	const struct nrm_region *a = regions[0], *b = regions[1];
	struct census left, right;

	if (!a || !b)
		return false;
	pair->same = a->kind == b->kind;
	pair->shift = b->origin - a->origin;
	if (!pair->same || (a->kind == NRM_REGION_NAMED && !strcmp(a->name, b->name)))
		return true;
	left = take_census(&layouts->sides[0], a, b->name);
	right = take_census(&layouts->sides[1], b, a->name);
	if (a->kind == NRM_REGION_NAMED) {
		/* Each run has its own file in this role, such as its input. */
		pair->same = !left.has_name && !right.has_name;
		return true;
	}
	pair->shift = b->start - a->start;
	pair->same = a->end - a->start == b->end - b->start;
	if (left.shape == right.shape && !layouts->threaded) {
		pair->same &= left.rank == right.rank;
		return true;
	}
	/* The order says nothing, but in areas of one size the offsets must agree. */
	layouts->guessed += pair->same;
	return pair->same;
}

bool layouts_match(struct layouts *layouts, const struct nrm_site *site,
		   const uint64_t addresses[2])
{
	const struct nrm_region *regions[2] = {
		nrm_regions_find(layouts->sides[0].regions, addresses[0]),
		nrm_regions_find(layouts->sides[1].regions, addresses[1]),
	};
	const uint64_t shift = addresses[1] - addresses[0];
	struct pair key = { .areas = {
				    regions[0] ? regions[0]->serial
					       : UNMAPPED | addresses[0] >> GRANULE_BITS,
				    regions[1] ? regions[1]->serial : UNMAPPED,
			    } };
	const struct pair *pair;

	if (regions[0] && regions[1] && regions[0]->kind == NRM_REGION_STACK &&
	    regions[1]->kind == NRM_REGION_STACK)
		return stack_addresses_match(layouts, site, regions, addresses);
	pair = tally_find(&layouts->pairs, &key);
	if (!pair) {
		if (!pair_regions(layouts, regions, &key)) {
			/* ASLR moves whole pages, except on the stack. */
			if (shift % PAGE_BYTES && shift != layouts->stack_shift)
				return false;
			key.same = true;
			key.shift = shift;
			layouts->guessed++;
		}
		*(struct pair *)tally_at(&layouts->pairs, &key) = key;
		pair = &key;
	}
	return pair->same && pair->shift == shift;
}

char *cursor_describe_address(struct cursor *cursor, uint64_t address)
{
	const struct nrm_region *region = nrm_regions_find(cursor->regions, address);
	g_autofree char *place = NULL;
	uint64_t origin;

	if (!region)
		return g_strdup_printf("0x%" PRIx64, address);
	if (is_argument(cursor, address))
		return g_strdup_printf("[arguments]+0x%" PRIx64 " (0x%" PRIx64 ")",
				       address - cursor->arguments[0], address);
	origin = region->kind == NRM_REGION_STACK && cursor->stack_pointer ? cursor->stack_pointer
									   : region->origin;
	place = region_describe(region, origin, address);
	return g_strdup_printf("%s (0x%" PRIx64 ")", place, address);
}
