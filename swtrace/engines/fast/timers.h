/* SPDX-License-Identifier: MIT */
/*
 * A signal costs several stops, so a fast timer could leave a thread no time to run. Its signal is
 * then blocked until the thread has run for longer than the last one took. Ticks that come
 * meanwhile merge with it, as they do for any thread that is kept waiting.
 */
#ifndef SWTRACE_ENGINES_FAST_TIMERS_H
#define SWTRACE_ENGINES_FAST_TIMERS_H

#include "swtrace/tracer/thread.h"

/* At the stop for a signal. True if the signal is held back, and the thread resumed. */
bool timers_hold(struct thread *thread, const siginfo_t *info);
/* Unblocks the signals that were held, for a stopped thread. */
void timers_release(const struct thread *thread, uint64_t held);

#endif
