/* SPDX-License-Identifier: MIT */
/* A process's own part of the shared memory: header, tables, and its threads' slots and buffers. */
#ifndef SWTRACE_ENGINES_FAST_ARENA_H
#define SWTRACE_ENGINES_FAST_ARENA_H

#include "swtrace/engines/fast/cache.h"
#include "swtrace/engines/fast/remote.h"

/* A thread's slots, or a buffer for its records. */
struct portion {
	struct arena *arena;
	struct portion **list; /* Of the free ones of its kind. */
	struct portion *next_free;
	uint8_t *local;
	uint64_t address;
};

struct arena {
	struct header *header;
	uint32_t buffer_bytes;
	unsigned int buffer_count; /* It has as many slots. */
	GArray *segments; /* Of struct remote; the first ends at the origin. */
	GPtrArray *portions;
	GMutex lock;
	struct portion *free_slots;
	struct portion *free_buffers;
};

/* What fits the limits of the process and of the collector. */
struct arena_sizes {
	uint32_t cache_bytes; /* A power of two; 0 when too little is left. */
	uint32_t buffer_bytes;
};

struct arena_sizes arena_sizes_for(pid_t tid);

/*
 * The thread makes the system calls. On failure these set errno: to EEXIST when the addresses are
 * taken, and to EBUSY when a later try may work.
 */
struct copy *arena_map_copy(struct thread *thread, struct cache *cache);
struct arena *arena_new(struct thread *thread, const struct copy *copy, uint32_t buffer_bytes);
bool arena_grow(struct arena *arena, struct thread *thread);
/* As remote_unmap(). */
void arena_unmap(const struct arena *arena, const struct space *space, struct thread *thread);
/* It lasts until its last portion is released. */
void arena_unref(struct arena *arena);

bool arena_overlaps(const struct arena *arena, uint64_t start, uint64_t end);

/* NULL when all are in use. */
struct portion *arena_take_slots(struct arena *arena);
struct portion *arena_take_buffer(struct arena *arena);
void arena_release(struct portion *portion); /* From any thread. */

#endif
