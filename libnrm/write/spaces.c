// SPDX-License-Identifier: MIT
/*
 * Homes and placements. Mappings of the same part of a module are alike. The first of them that a
 * space uses gets their first home, the second their second, and so on, so that no home ever has
 * two places in one space.
 */
#include <stdlib.h>

#include "libnrm/write/internal.h"

struct nrm_space {
	struct nrm_writer *writer;
	uint32_t id;
	atomic_uint references;
	struct nrm_bytes used; /* Mapping ids, in the order of their first use. */
	struct nrm_intern homes; /* By mapping. */
	struct nrm_intern mappings; /* By home. */
	struct nrm_intern alike_used; /* By likeness: how many of its homes are taken. */
};

struct likeness {
	uint64_t module, own_start, size, file_offset;
	uint64_t number; /* Of a home among those that are alike, from 0. */
};

static struct nrm_known_mapping *known(const struct nrm_writer *writer, uint32_t id)
{
	return &NRM_ITEMS(writer->definitions.mappings, struct nrm_known_mapping)[id - 1];
}

static uint64_t shift_of(const struct nrm_writer *writer, uint32_t mapping, uint32_t home)
{
	return known(writer, mapping)->mapping.start - known(writer, home)->mapping.start;
}

static struct likeness likeness_of(const struct nrm_mapping *mapping)
{
	return (struct likeness){ mapping->module, mapping->start - mapping->bias,
				  mapping->end - mapping->start, mapping->file_offset, 0 };
}

/* Returns the home that `key` names, which the mapping becomes if there is none; or 0. */
static uint32_t need_home(struct nrm_writer *writer, struct likeness key, uint32_t mapping)
{
	uint32_t *home = nrm_intern(&writer->definitions.homes, &key, sizeof(key));

	if (!home || *home)
		return home ? *home : 0;
	struct nrm_known_mapping found = *known(writer, mapping);

	*home = found.is_home ? nrm_define_mapping_locked(writer, &found.mapping) : mapping;
	if (*home)
		known(writer, *home)->is_home = true;
	return *home;
}

static uint32_t place(struct nrm_space *space, uint32_t mapping)
{
	struct nrm_writer *writer = space->writer;
	struct likeness key = likeness_of(&known(writer, mapping)->mapping);
	uint32_t *home = nrm_intern(&space->homes, &mapping, sizeof(mapping));

	if (!home || *home)
		return home ? *home : 0;
	uint32_t *used = nrm_intern(&space->alike_used, &key, sizeof(key));

	if (!used)
		return 0;
	key.number = (*used)++;
	*home = need_home(writer, key, mapping);
	nrm_bytes_append(&space->used, &mapping, sizeof(mapping));
	if (*home && *home != mapping) {
		uint32_t *placed = nrm_intern(&space->mappings, home, sizeof(*home));

		if (!placed)
			return 0;
		*placed = mapping;
		nrm_define_placement_locked(writer, space->id, *home, mapping);
	}
	return space->used.failed ? 0 : *home;
}

uint32_t nrm_space_home(struct nrm_writer *writer, struct nrm_space *space, uint32_t mapping,
			uint64_t *shift)
{
	NRM_LOCKED(&writer->definitions.lock);

	*shift = 0;
	if (mapping - 1 >= NRM_ITEM_COUNT(writer->definitions.mappings, struct nrm_known_mapping))
		return mapping;
	if (!space) {
		/* Programs that start later can then use what was defined here. */
		if (!known(writer, mapping)->is_home)
			need_home(writer, likeness_of(&known(writer, mapping)->mapping), mapping);
		return mapping;
	}
	uint32_t home = place(space, mapping);

	if (!home) {
		nrm_sink_fail(writer->sink, nrm_error_no_memory());
		return mapping;
	}
	*shift = shift_of(writer, mapping, home);
	return home;
}

struct nrm_placement nrm_space_placement(struct nrm_writer *writer, const struct nrm_space *space,
					 uint32_t home)
{
	NRM_LOCKED(&writer->definitions.lock);
	uint32_t mapping = space ? nrm_intern_find(&space->mappings, &home, sizeof(home)) : 0;

	if (!mapping)
		return (struct nrm_placement){ home, 0 };
	return (struct nrm_placement){ mapping, shift_of(writer, mapping, home) };
}

struct nrm_space *nrm_space_new(struct nrm_writer *writer, const struct nrm_space *parent)
{
	struct nrm_space *space = calloc(1, sizeof(*space));
	NRM_LOCKED(&writer->definitions.lock);

	if (!space) {
		nrm_sink_fail(writer->sink, nrm_error_no_memory());
		return NULL;
	}
	space->writer = writer;
	space->id = ++writer->definitions.last_space;
	space->references = 1;
	/* In the parent's order, the mappings get the parent's homes. */
	for (size_t i = 0; parent && i < NRM_ITEM_COUNT(parent->used, uint32_t); i++)
		if (!place(space, NRM_ITEMS(parent->used, uint32_t)[i]))
			nrm_sink_fail(writer->sink, nrm_error_no_memory());
	return space;
}

uint32_t nrm_space_id(const struct nrm_space *space)
{
	return space ? space->id : 0;
}

struct nrm_space *nrm_space_ref(struct nrm_space *space)
{
	if (space)
		space->references++;
	return space;
}

void nrm_space_unref(struct nrm_space *space)
{
	if (!space || --space->references)
		return;
	nrm_bytes_free(&space->used);
	nrm_intern_free(&space->homes);
	nrm_intern_free(&space->mappings);
	nrm_intern_free(&space->alike_used);
	free(space);
}
