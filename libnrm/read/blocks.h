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

const struct nrm_block *nrm_blocks_expand(struct nrm_dictionary *dictionary, uint32_t id);

/* NULL when it is not defined or malformed, or when memory has run out. */
static inline const struct nrm_block *nrm_blocks_get(struct nrm_dictionary *dictionary, uint32_t id)
{
	if (id - 1 >= NRM_ITEM_COUNT(dictionary->expanded, void *))
		return NULL;
	return NRM_ITEMS(dictionary->expanded, const struct nrm_block *)[id - 1]
		       ?: nrm_blocks_expand(dictionary, id);
}

/* Defines the part when it is new. NULL: no memory. */
const struct nrm_block *nrm_blocks_part(struct nrm_dictionary *dictionary,
					const struct nrm_block *whole, uint32_t first,
					uint32_t count);

#endif
