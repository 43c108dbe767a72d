/* SPDX-License-Identifier: MIT */
/*
 * How a thread in the cache wakes the tracer: it sets a futex in its process's header, on which a
 * small thread of the collector waits. With nobody there, that is harmless. The kernel marks the
 * header when that thread dies, so a process also learns that the collector is gone.
 */
#ifndef SWTRACE_ENGINES_FAST_BELL_H
#define SWTRACE_ENGINES_FAST_BELL_H

#include "swtrace/engines/fast/layout.h"
#include "swtrace/tracer/tracer.h"

struct bell;

/* The bells that have rung. Zeros are an empty list. */
struct rung_bells {
	GMutex lock;
	GQueue bells;
	gint count;
};

/* Returns NULL and sets errno when no thread can be started. */
struct bell *bell_new(struct tracer *tracer, struct rung_bells *rung, struct header *header,
		      void *owner);
void bell_free(struct bell *bell);
/* The owner of a bell that has rung since it was last given here, or NULL. */
void *bell_next_rung(struct rung_bells *rung);

/* Wakes a thread of another process that waits for this word to change. */
void futex_wake(uint64_t *word);

#endif
