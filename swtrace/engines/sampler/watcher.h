/* SPDX-License-Identifier: MIT */
/*
 * Looks at threads that are off their CPU, without stopping or waking them. Each wait is looked at
 * once, and only when it lasts until a look, so the cost does not grow with the rate of switches.
 */
#ifndef SWTRACE_ENGINES_SAMPLER_WATCHER_H
#define SWTRACE_ENGINES_SAMPLER_WATCHER_H

#include "swtrace/engines/sampler/record.h"

struct watcher;

/* With `exact`, switches come with a RECORD_SWITCH_STATE. */
struct watcher *watcher_new(bool exact);
void watcher_free(struct watcher *watcher); /* Accepts NULL. */
/* Follows the switches in records that are in time order. Takes out those only meant for it. */
void watcher_follow(struct watcher *watcher, GPtrArray *records);
/* Appends a RECORD_WAIT for each wait that it has not seen before. */
void watcher_look(struct watcher *watcher, GPtrArray *records);
/* Whether the kernel refused a look at some thread. */
bool watcher_was_refused(const struct watcher *watcher);

struct blocked_call {
	long number; /* -1 outside a system call. */
	uint64_t arguments[6];
	uint64_t stack, pc;
};

/* Parses /proc/PID/syscall; false for a thread that is running or about to. */
bool blocked_call_parse(const char *text, struct blocked_call *ret);
enum nrm_sample_state blocked_call_state(const struct blocked_call *call);

#endif
