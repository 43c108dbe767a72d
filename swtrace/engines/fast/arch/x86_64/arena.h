/* SPDX-License-Identifier: MIT */
/* The memory that is mapped both in the collector and in a traced process. */
#ifndef SWTRACE_ENGINES_FAST_ARENA_H
#define SWTRACE_ENGINES_FAST_ARENA_H

#include "swtrace/engines/fast/arch/x86_64/layout.h"
#include "swtrace/tracer/thread.h"

struct arena;

struct buffer {
	struct arena *arena;
	struct slots *slots; /* The process can change these, and the records, at any time. */
	uint8_t *end;
	uint64_t remote_end;
	struct buffer *next_free;
};

struct arena {
	uint8_t *local;
	uint64_t remote;
	uint8_t *code; /* Offset 0 of the cache, in the collector and in the process. */
	uint64_t origin;
	GMutex lock;
	struct buffer *free;
	struct buffer buffers[BUFFER_COUNT];
};

/* The thread makes the system calls. On failure it sets errno, to EBUSY when a later try may work.
 */
struct arena *arena_new(struct thread *thread);
void arena_unmap(struct arena *arena, struct thread *thread);
/* It lasts until its last buffer is released. */
void arena_unref(struct arena *arena);

/* NULL when all are in use. */
struct buffer *arena_take_buffer(struct arena *arena);
void arena_release_buffer(void *buffer); /* From any thread. */

#endif
