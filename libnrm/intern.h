/* SPDX-License-Identifier: MIT */
/* A map from byte strings to ids other than 0. */
#ifndef LIBNRM_INTERN_H
#define LIBNRM_INTERN_H

#include "libnrm/bytes.h"

struct nrm_intern {
	struct nrm_intern_slot *slots;
	size_t capacity;
	size_t used;
	struct nrm_bytes keys;
};

/* Where the key's id is kept, which holds 0 for a new key; valid until the next call. Or NULL. */
uint32_t *nrm_intern(struct nrm_intern *table, const void *key, size_t size);
/* 0 for a key that has no id. */
uint32_t nrm_intern_find(const struct nrm_intern *table, const void *key, size_t size);
/* False when memory ran out. */
bool nrm_intern_copy(const struct nrm_intern *table, struct nrm_intern *ret);
void nrm_intern_free(struct nrm_intern *table);

#endif
