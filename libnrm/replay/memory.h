/* SPDX-License-Identifier: MIT */
/* The replay's allocations. None returns a failure: they abort. */
#ifndef LIBNRM_REPLAY_MEMORY_H
#define LIBNRM_REPLAY_MEMORY_H

#include <stdlib.h>
#include <sys/param.h>

#include "libnrm/intern.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

__attribute__((noreturn)) void nrm_out_of_memory(void);

static inline void *nrm_must(void *allocated)
{
	if (UNLIKELY(!allocated))
		nrm_out_of_memory();
	return allocated;
}

#define NEW(type, count) ((type *)nrm_must(calloc(MAX(count, 1), sizeof(type))))

static inline void *nrm_room(struct nrm_bytes *bytes, size_t size)
{
	if (UNLIKELY(bytes->capacity - bytes->size < size))
		nrm_must(nrm_bytes_reserve(bytes, size));
	bytes->size += size;
	return bytes->data + bytes->size - size;
}

/* A further item of an array, not cleared. */
#define APPEND(bytes, type) ((type *)nrm_room(bytes, sizeof(type)))

struct nrm_bytes nrm_bytes_copy(const struct nrm_bytes *bytes);

/* Where the id of a key without padding is kept; 0 for a new key. */
#define INTERN(table, key) ((uint32_t *)nrm_must(nrm_intern(table, &(key), sizeof(key))))

/* Items that never move, found by a key or by an id from 1. */
struct nrm_catalog {
	struct nrm_intern ids;
	struct nrm_bytes items;
};

static inline uint32_t nrm_catalog_count(const struct nrm_catalog *catalog)
{
	return NRM_ITEM_COUNT(catalog->items, void *);
}

static inline void *nrm_catalog_item(const struct nrm_catalog *catalog, uint32_t id)
{
	return id - 1 < nrm_catalog_count(catalog) ? NRM_ITEMS(catalog->items, void *)[id - 1]
						   : NULL;
}

/* Returns the item's id. */
static inline uint32_t nrm_catalog_add(struct nrm_catalog *catalog, void *item)
{
	*APPEND(&catalog->items, void *) = item;
	return nrm_catalog_count(catalog);
}

void nrm_catalog_free(struct nrm_catalog *catalog);

#endif
