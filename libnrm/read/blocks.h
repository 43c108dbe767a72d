/* SPDX-License-Identifier: MIT */
/*
 * The dictionary's blocks. Each stays in its compact stored form until it is first needed, since
 * engines define many that never run.
 */
#ifndef LIBNRM_READ_BLOCKS_H
#define LIBNRM_READ_BLOCKS_H

#include "libnrm/read/dictionary.h"

/* Each takes one definition record. */
bool nrm_blocks_load(struct nrm_dictionary *dictionary, struct nrm_input *in);
bool nrm_blocks_load_part(struct nrm_dictionary *dictionary, struct nrm_input *in);

const struct nrm_block *nrm_blocks_expand(const struct nrm_dictionary *shared, uint32_t id);

/* NULL when it is not defined or malformed, or when memory has run out. Thread-safe. */
static inline const struct nrm_block *nrm_blocks_get(const struct nrm_dictionary *dictionary,
						     uint32_t id)
{
	if (id - 1 >= dictionary->info.blocks)
		return NULL;
	const struct nrm_block *block = dictionary->expanded[id];

	return block ? block : nrm_blocks_expand(dictionary, id);
}

/* Leaves a block `count` of its instructions. It is of no use once the arena has failed. */
void nrm_block_cut(struct nrm_arena *arena, struct nrm_block *block, uint32_t from, uint32_t count);

#endif
