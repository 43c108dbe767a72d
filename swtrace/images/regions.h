/* SPDX-License-Identifier: MIT */
/* An address space: a sorted array of regions that do not overlap. */
#ifndef SWTRACE_IMAGES_REGIONS_H
#define SWTRACE_IMAGES_REGIONS_H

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

GArray *regions_new(void);
/* The index of the first region that ends above the address. */
size_t regions_from(const GArray *regions, uint64_t address);
struct region *regions_at(const GArray *regions, uint64_t address);
void regions_remove(GArray *regions, uint64_t start, uint64_t end);
/* Replaces what it overlaps. The result is valid until the next change. */
struct region *regions_put(GArray *regions, const struct region *region);
/* Points the region to a copy of its path in `paths`, less the kernel's "(deleted)". */
void region_keep_path(struct region *region, GStringChunk *paths);
/* Parses the text of /proc/PID/maps, which it overwrites. */
GArray *regions_parse(char *text, GStringChunk *paths);
/* Gives each new region that is part of an old one its module and place. */
void regions_inherit(GArray *now, const GArray *before);
/* Appends (as struct nrm_event) what turns one address space into the other. */
void regions_compare(const GArray *before, const GArray *now, GArray *events);

static inline struct region *regions_get(const GArray *regions, size_t index)
{
	return &g_array_index(regions, struct region, index);
}

#endif
