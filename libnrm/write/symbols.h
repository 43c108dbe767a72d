/* SPDX-License-Identifier: MIT */
/* The symbols of one definitions chunk. In order of address they compress a quarter better. */
#ifndef LIBNRM_WRITE_SYMBOLS_H
#define LIBNRM_WRITE_SYMBOLS_H

#include "libnrm/format.h"

struct nrm_symbol_batch {
	struct nrm_bytes entries;
	struct nrm_bytes names;
};

/* False when memory has run out. */
bool nrm_symbol_batch_add(struct nrm_symbol_batch *batch, const struct nrm_symbol *symbol);
/* Appends the fields of its record and its names, and empties it. */
void nrm_symbol_batch_store(struct nrm_symbol_batch *batch, struct nrm_bytes *record,
			    struct nrm_bytes *names);
void nrm_symbol_batch_free(struct nrm_symbol_batch *batch);

/* No less than it will take in the chunk. */
static inline size_t nrm_symbol_batch_bytes(const struct nrm_symbol_batch *batch)
{
	return batch->entries.size + batch->names.size;
}

#endif
