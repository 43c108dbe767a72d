// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/models/line_map.h"

#define FIRST_CAPACITY 1024

static void grow(struct line_map *map)
{
	const struct line_map old = *map;

	map->capacity = MAX(2 * old.capacity, FIRST_CAPACITY);
	map->groups = g_new0(struct line_group, map->capacity);
	for (size_t i = 0; i < old.capacity; i++)
		if (old.groups[i].key)
			*line_map_probe(map, old.groups[i].key) = old.groups[i];
	g_free(old.groups);
}

struct line_group *line_map_add(struct line_map *map, uint64_t key)
{
	struct line_group *group;

	if (++map->count > map->capacity / 2)
		grow(map);
	group = line_map_probe(map, key);
	group->key = key;
	return group;
}

void line_map_clear(struct line_map *map)
{
	g_free(map->groups);
	*map = (struct line_map){ 0 };
}
