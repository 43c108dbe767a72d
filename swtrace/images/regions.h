/* SPDX-License-Identifier: MIT */
/* An address space as /proc shows it, on libnrm's ranges. */
#ifndef SWTRACE_IMAGES_REGIONS_H
#define SWTRACE_IMAGES_REGIONS_H

#include "libnrm/ranges.h"
#include "swtrace/images/images.h"

struct module;
struct place;

struct region {
	struct image_region at;
	struct module *module; /* NULL until needed, and for generated code. */
	struct module *replaced; /* The file that was there before it, or NULL. */
	uint64_t bias; /* Run-time address minus that in the file, for either of those. */
	struct place *place; /* NULL until needed. */
	bool examined; /* Its path has been opened. */
	bool deleted;
};

typedef struct nrm_ranges Regions; /* For g_autoptr() */

struct nrm_ranges *regions_new(void);
void regions_free(struct nrm_ranges *regions);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Regions, regions_free)

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name. */
#define FOR_EACH_REGION(each, regions)                                \
	for (struct region *each = nrm_ranges_next(regions, 0); each; \
	     each = nrm_ranges_next(regions, each->at.end))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct region *regions_at(const struct nrm_ranges *regions, uint64_t address)
{
	return nrm_ranges_find(regions, address);
}

/* Replaces what it overlaps. The result is valid until the next change. */
struct region *regions_put(struct nrm_ranges *regions, const struct region *region);
/* Points the region to a copy of its path in `paths`, less the kernel's "(deleted)". */
void region_keep_path(struct region *region, GStringChunk *paths);
/* Parses the text of /proc/PID/maps, which it overwrites. */
struct nrm_ranges *regions_parse(char *text, GStringChunk *paths);
/* Gives each new region that is part of an old one its module and place. */
void regions_inherit(struct nrm_ranges *now, const struct nrm_ranges *before);
/* Appends (as struct nrm_event) what turns one address space into the other. */
void regions_compare(const struct nrm_ranges *before, const struct nrm_ranges *now, GArray *events);

#endif
