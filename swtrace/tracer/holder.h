/* SPDX-License-Identifier: MIT */
/*
 * The kernel leaves a dead tracer's trap flag and breakpoints in place, and the next trap kills the
 * program. So the tracer does not run in a thread of the collector, but in the *holder*: a process
 * of its own that shares the collector's memory and files, and that outlives it.
 */
#ifndef SWTRACE_TRACER_HOLDER_H
#define SWTRACE_TRACER_HOLDER_H

#include <stdbool.h>
#include <stdint.h>

struct holder;

struct holder_work {
	void (*run)(void *context);
	/*
	 * The holder's last act when the collector has died, or when `run` crashes. A dead thread
	 * may hold any lock, the heap's too.
	 */
	void (*rescue)(void *context);
	void *context;
};

/* Returns an errno. Should the holder be killed, the collector dies with it. */
int holder_start(const struct holder_work *work, struct holder **ret);
/* Waits until `run` has returned. */
void holder_free(struct holder *holder);
/* From any thread: ends the holder's sleep, or else its next one. */
void holder_wake(const struct holder *holder);

/* These are for `run`. The first returns early when a traced thread stops; UINT64_MAX is for ever.
 */
void holder_sleep(uint64_t nanoseconds);
/* The same, but holder_wake() is left for later. False when no thread has stopped or ended. */
bool holder_await_child(uint64_t nanoseconds);
/* Around work that `rescue` could not take over; it waits for some seconds. */
void holder_put_off_rescue(bool put_off);
/* To be called often, at points where `rescue` finds everything in order. */
void holder_check_collector(void);

#endif
