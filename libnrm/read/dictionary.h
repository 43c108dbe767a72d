/* SPDX-License-Identifier: MIT */
/* All the definitions of a trace. */
#ifndef LIBNRM_READ_DICTIONARY_H
#define LIBNRM_READ_DICTIONARY_H

#include "libnrm/codec.h"
#include "libnrm/intern.h"
#include "libnrm/read/arena.h"
#include "libnrm/read/source.h"
#include "libnrm/threads.h"

/* Once it is loaded only `expanded` and the arena change, under the lock. */
struct nrm_dictionary {
	struct nrm_info info;
	struct nrm_input names; /* Of the chunk that is being loaded. */
	bool has_info;
	/* For each kind, pointers to its definitions; the one with id 1 comes first. */
	struct nrm_bytes tables[NRM_DEFINE_BLOCK + 1];
	struct nrm_bytes summaries; /* Of the blocks, by id. */
	struct nrm_bytes sorted_symbols;
	struct nrm_intern properties; /* From a key to the id of its last value. */
	struct nrm_intern placements; /* From a space and a home to a mapping. */

	pthread_mutex_t lock;
	const struct nrm_block *_Atomic *expanded; /* By id; NULL until the block is needed. */
	struct nrm_arena arena;
};

struct nrm_error *nrm_dictionary_load(struct nrm_dictionary *dictionary, struct nrm_source *source);
void nrm_dictionary_free(struct nrm_dictionary *dictionary);

/* Keeps the item, and gives it the next id of its kind. */
void *nrm_dictionary_add(struct nrm_dictionary *dictionary, enum nrm_definition_kind kind,
			 const void *item, size_t size);

static inline uint32_t nrm_dictionary_count(const struct nrm_dictionary *dictionary,
					    enum nrm_definition_kind kind)
{
	return NRM_ITEM_COUNT(dictionary->tables[kind], void *);
}

static inline void *nrm_dictionary_find(const struct nrm_dictionary *dictionary,
					enum nrm_definition_kind kind, uint64_t id)
{
	const struct nrm_bytes *table = &dictionary->tables[kind];

	return id - 1 < NRM_ITEM_COUNT(*table, void *) ? NRM_ITEMS(*table, void *)[id - 1] : NULL;
}

/* The mapping in which a space has a home. */
uint32_t nrm_dictionary_placed(const struct nrm_dictionary *dictionary, uint32_t space,
			       uint32_t home);
const char *nrm_dictionary_property(const struct nrm_dictionary *dictionary, const char *key);
const struct nrm_symbol *nrm_dictionary_symbol_at(const struct nrm_dictionary *dictionary,
						  uint32_t module, uint64_t address);

#endif
