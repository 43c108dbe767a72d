/* SPDX-License-Identifier: MIT */
#include "swtrace/images/regions.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#define DELETED " (deleted)"

static bool has_file(const struct region *region)
{
	return *region->at.path == '/';
}

static void move_offset(void *item, uint64_t by)
{
	struct region *region = item;

	region->at.file_offset += has_file(region) ? by : 0;
}

struct nrm_ranges *regions_new(void)
{
	return g_memdup2(
		&(struct nrm_ranges){ .item_size = sizeof(struct region), .trimmed = move_offset },
		sizeof(struct nrm_ranges));
}

void regions_free(struct nrm_ranges *regions)
{
	nrm_ranges_clear(regions);
	g_free(regions);
}

struct region *regions_put(struct nrm_ranges *regions, const struct region *region)
{
	if (!nrm_ranges_put(regions, region))
		g_error("out of memory");
	return regions_at(regions, region->at.start);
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

struct nrm_ranges *regions_parse(char *text, GStringChunk *paths)
{
	struct nrm_ranges *regions = regions_new();

	for (char *line; (line = strsep(&text, "\n"));) {
		struct region region = { 0 };

		if (!parse_line(line, &region.at))
			continue;
		region_keep_path(&region, paths);
		regions_put(regions, &region);
	}
	return regions;
}

/* The region of `before` that holds all of this one, with the same contents. */
static const struct region *origin(const struct nrm_ranges *before, const struct region *region)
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

void regions_inherit(struct nrm_ranges *now, const struct nrm_ranges *before)
{
	FOR_EACH_REGION(region, now) {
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

void regions_compare(const struct nrm_ranges *before, const struct nrm_ranges *now, GArray *events)
{
	FOR_EACH_REGION(old, before) {
		uint64_t from = old->at.start;

		for (const struct region *next;
		     from < old->at.end && (next = nrm_ranges_next(now, from)) &&
		     next->at.start < old->at.end;
		     from = next->at.end)
			add_unmap(events, from, next->at.start);
		add_unmap(events, from, old->at.end);
	}
	FOR_EACH_REGION(region, now) {
		const struct region *old = origin(before, region);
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
