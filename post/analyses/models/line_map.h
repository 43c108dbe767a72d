/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A number for each cache line that was touched. A structure of zeros is an empty map. */
#ifndef POST_ANALYSES_MODELS_LINE_MAP_H
#define POST_ANALYSES_MODELS_LINE_MAP_H

#include <glib.h>
#include <stdint.h>

/* Lines come in runs, so a group of neighbours shares a slot and a cache line of ours. */
#define LINE_GROUP 14

struct line_group {
	uint64_t key; /* The group's number plus 1, or 0. */
	uint32_t values[LINE_GROUP];
};

struct line_map {
	struct line_group *groups;
	size_t capacity, count;
};

struct line_group *line_map_add(struct line_map *map, uint64_t key);
void line_map_clear(struct line_map *map);

/* The slot of a key, or the empty one where it belongs. */
static inline struct line_group *line_map_probe(const struct line_map *map, uint64_t key)
{
	size_t at = key * 0x9e3779b97f4a7c15 >> 32 & (map->capacity - 1);

	while (map->groups[at].key && map->groups[at].key != key)
		at = (at + 1) & (map->capacity - 1);
	return &map->groups[at];
}

/* It is 0 for a new line, and valid until the next call. */
static inline uint32_t *line_map_at(struct line_map *map, uint64_t line)
{
	const uint64_t key = line / LINE_GROUP + 1;
	struct line_group *group = map->capacity ? line_map_probe(map, key) : NULL;

	if (G_UNLIKELY(!group || !group->key))
		group = line_map_add(map, key);
	return &group->values[line % LINE_GROUP];
}

#endif
