/* SPDX-License-Identifier: MIT */
/*
 * A collector that was killed leaves its cache mapped. Threads find their own way out of it, but
 * one that sleeps in a system call stays until that returns. The next attach clears it all away.
 */
#ifndef SWTRACE_ENGINES_FAST_LEFTOVERS_H
#define SWTRACE_ENGINES_FAST_LEFTOVERS_H

#include "swtrace/tracer/thread.h"

/* At an attached thread's first stop: moves a system call from an old cache to the program. */
void leftovers_take_call(struct thread *thread);
/* The same in this collector's cache, when it is about to be left behind. Allocates nothing. */
void leftovers_rescue(struct thread *thread);
/* Whether the thread is in an old cache's code. Unmaps old caches once no thread needs them. */
bool leftovers_hold(struct thread *thread);

#endif
