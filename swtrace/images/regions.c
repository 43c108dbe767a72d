/* SPDX-License-Identifier: MIT */
#include "swtrace/images/regions.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#define DELETED " (deleted)"

GArray *regions_new(void)
{
	return g_array_new(false, false, sizeof(struct region));
}

size_t regions_from(const GArray *regions, uint64_t address)
{
	size_t low = 0, high = regions->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (regions_get(regions, middle)->at.end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct region *regions_at(const GArray *regions, uint64_t address)
{
	size_t index = regions_from(regions, address);

	if (index == regions->len || regions_get(regions, index)->at.start > address)
		return NULL;
	return regions_get(regions, index);
}

static bool has_file(const struct region *region)
{
	return *region->at.path == '/';
}

static void split(GArray *regions, uint64_t address)
{
	struct region *lower = regions_at(regions, address), upper;

	if (!lower || lower->at.start == address)
		return;
	upper = *lower;
	if (has_file(lower))
		upper.at.file_offset += address - lower->at.start;
	upper.at.start = lower->at.end = address;
	g_array_insert_val(regions, regions_from(regions, address), upper);
}

void regions_remove(GArray *regions, uint64_t start, uint64_t end)
{
	size_t first;

	if (start >= end)
		return;
	split(regions, start);
	split(regions, end);
	first = regions_from(regions, start);
	g_array_remove_range(regions, first, regions_from(regions, end) - first);
}

struct region *regions_put(GArray *regions, const struct region *region)
{
	size_t index;

	regions_remove(regions, region->at.start, region->at.end);
	index = regions_from(regions, region->at.start);
	g_array_insert_vals(regions, index, region, 1);
	return regions_get(regions, index);
}

void region_keep_path(struct region *region, GStringChunk *paths)
{
	const char *path = region->at.path ?: "";
	g_autofree char *bare = NULL;

	region->deleted = g_str_has_suffix(path, DELETED);
	if (region->deleted)
		bare = g_strndup(path, strlen(path) - strlen(DELETED));
	region->at.path = g_string_chunk_insert_const(paths, bare ?: path);
}

/* Reads a number and the separator after it. */
static bool take_number(char **text, int base, char separator, uint64_t *ret)
{
	char *end;

	*ret = strtoull(*text, &end, base);
	if (end == *text || (*end && *end != separator))
		return false;
	*text = end + (*end != 0);
	return true;
}

static bool parse_line(char *line, struct image_region *ret)
{
	uint64_t major, minor;

	if (!take_number(&line, 16, '-', &ret->start) || !take_number(&line, 16, ' ', &ret->end) ||
	    strnlen(line, 5) < 5)
		return false;
	ret->protection = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) |
			  (line[2] == 'x' ? PROT_EXEC : 0);
	ret->shared = line[3] == 's';
	line += 5;
	if (!take_number(&line, 16, ' ', &ret->file_offset) ||
	    !take_number(&line, 16, ':', &major) || !take_number(&line, 16, ' ', &minor) ||
	    !take_number(&line, 10, ' ', &ret->inode))
		return false;
	ret->device = makedev(major, minor);
	ret->path = line + strspn(line, " ");
	/* The kernel escapes only this character. */
	for (char *escape = line; (escape = strstr(escape, "\\012"));) {
		*escape++ = '\n';
		memmove(escape, escape + 3, strlen(escape + 3) + 1);
	}
	return ret->start < ret->end;
}

GArray *regions_parse(char *text, GStringChunk *paths)
{
	GArray *regions = regions_new();

	for (char *line; (line = strsep(&text, "\n"));) {
		struct region region = { 0 };

		if (!parse_line(line, &region.at))
			continue;
		region_keep_path(&region, paths);
		/* A running process may change between two reads, so that lines overlap. */
		if (regions->len &&
		    regions_get(regions, regions->len - 1)->at.end > region.at.start)
			regions_put(regions, &region);
		else
			g_array_append_val(regions, region);
	}
	return regions;
}

/* The region of `before` that holds all of this one, with the same contents. */
static const struct region *origin(const GArray *before, const struct region *region)
{
	const struct region *old = regions_at(before, region->at.start);

	if (!old || old->at.end < region->at.end || old->at.inode != region->at.inode ||
	    old->at.device != region->at.device)
		return NULL;
	/* A file keeps its inode when it is renamed. */
	if (!old->at.inode && old->at.path != region->at.path)
		return NULL;
	if (has_file(old) &&
	    old->at.start - old->at.file_offset != region->at.start - region->at.file_offset)
		return NULL;
	return old;
}

void regions_inherit(GArray *now, const GArray *before)
{
	for (size_t i = 0; i < now->len; i++) {
		struct region *region = regions_get(now, i);
		const struct region *old = origin(before, region);
		const struct region parsed = *region;

		if (old) {
			*region = *old;
			region->at = parsed.at;
			region->deleted = parsed.deleted;
		}
	}
}

static void add_unmap(GArray *events, uint64_t start, uint64_t end)
{
	struct nrm_event event = { .kind = NRM_EVENT_UNMAP,
				   .text = "",
				   .map = { .start = start, .end = end } };

	if (start < end)
		g_array_append_val(events, event);
}

void regions_compare(const GArray *before, const GArray *now, GArray *events)
{
	for (size_t i = 0; i < before->len; i++) {
		const struct image_region *old = &regions_get(before, i)->at;
		uint64_t from = old->start;

		for (size_t j = regions_from(now, from);
		     j < now->len && regions_get(now, j)->at.start < old->end; j++) {
			add_unmap(events, from, regions_get(now, j)->at.start);
			from = regions_get(now, j)->at.end;
		}
		add_unmap(events, from, old->end);
	}
	for (size_t i = 0; i < now->len; i++) {
		const struct region *region = regions_get(now, i), *old = origin(before, region);
		const struct image_region *at = &region->at;
		struct nrm_event event = {
			.kind = NRM_EVENT_MAP,
			.text = at->path,
			.map = { at->start, at->end, at->file_offset, at->protection },
		};

		if (!old || old->at.protection != at->protection)
			g_array_append_val(events, event);
	}
}
