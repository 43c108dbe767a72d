/* SPDX-License-Identifier: MIT */
/*
 * The translated code of many processes. The collector keeps it in chunks, written for a program
 * and a cache at address 0. Each process runs a copy of the chunks that it needs, made right for
 * its own addresses, and every later change is made in all copies.
 */
#ifndef SWTRACE_ENGINES_FAST_CACHE_H
#define SWTRACE_ENGINES_FAST_CACHE_H

#include <glib.h>

#include "swtrace/engines/fast/translator.h"

struct unit;

/* The memory from which a process, and the children that it forks, run the cache's code. */
struct copy {
	struct cache *cache;
	uint8_t *local;
	uint64_t origin;
};

/* Its code comes from one unit. */
struct chunk {
	struct unit *unit;
	uint32_t start; /* In the cache. */
	uint32_t end; /* Of what is written. */
	GArray *relocations;
	GPtrArray *fragments; /* Both in the order of their code. */
	GPtrArray *stubs; /* Their nodes. */
	uint8_t bytes[CHUNK_BYTES];
};

/* The chunks of one unit, and the copies that hold them. */
struct chunks {
	GPtrArray *list;
	GArray *holders;
};

struct cache {
	uint32_t bytes;
	bool full; /* Its processes are to move to a new one. */
	GPtrArray *chunks; /* By their place; NULL where there is none. */
	unsigned int chunk_count;
	GQueue idle_units; /* Shared ones that no process uses, the longest idle first. */
	GHashTable *units; /* The shared ones, by their key. */
	GHashTable *by_token; /* A fragment that has an exit with that token. */
	struct plan *plan; /* Working space, as is the next. */
	struct code code;
};

struct cache *cache_new(uint32_t bytes);
struct cache *cache_ref(struct cache *cache);
void cache_unref(struct cache *cache);
/* NULL for the runtime and for a place that holds no code. */
struct chunk *cache_chunk_at(const struct cache *cache, uint64_t offset);

/* Takes over `local`, a mapping of the cache's size. */
struct copy *copy_new(struct cache *cache, uint8_t *local, uint64_t origin);
struct copy *copy_ref(struct copy *copy);
void copy_unref(struct copy *copy);

void chunks_init(struct chunks *chunks);
void chunks_clear(struct chunks *chunks, struct cache *cache);
/* Starts a further chunk; NULL when the cache has no room. */
struct chunk *chunks_grow(struct chunks *chunks, struct cache *cache, struct unit *unit);
/* Has a copy hold them for a unit at `base`. False if it holds them for another address. */
bool chunks_hold(struct chunks *chunks, struct copy *copy, uint64_t base);
void chunks_release(struct chunks *chunks, const struct copy *copy);
/* Adds code that was written for a unit at `base` to the last chunk. */
void chunks_add(struct chunks *chunks, const struct code *code, uint64_t base);
void chunks_patch(const struct chunks *chunks, const struct cache *cache, struct patch patch);

#endif
