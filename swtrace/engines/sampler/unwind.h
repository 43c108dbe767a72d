/* SPDX-License-Identifier: MIT */
/* Turns a thread's registers and a copy of its stack into a call stack. */
#ifndef SWTRACE_ENGINES_SAMPLER_UNWIND_H
#define SWTRACE_ENGINES_SAMPLER_UNWIND_H

#include "swtrace/engines/sampler/frames.h"
#include "swtrace/engines/sampler/record.h"

struct unwinder;

struct unwound {
	struct stack stack; /* The caller owns a reference to the frame. */
	bool left_copy; /* The stack went on outside the copy. */
	bool unmapped; /* The user address is in no known mapping. */
	uint64_t last_address; /* Of the outermost frame found. */
};

struct unwinder *unwinder_new(struct images *images, GHashTable *frames);
void unwinder_free(struct unwinder *unwinder);
/*
 * With `recent`, what the copy lacks is read from the thread's memory as it is now. Those frames
 * are kept only when each is a call of the next and they lead to the thread's start.
 */
struct unwound unwind(struct unwinder *unwinder, const struct record *record, bool recent);

#endif
