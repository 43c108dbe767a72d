/* SPDX-License-Identifier: MIT */
/*
 * Turns one thread's switches into samples. Switches give the exact time off the CPU; the stack
 * and the reason come from a look at the thread, which a short wait may slip past.
 */
#ifndef SWTRACE_ENGINES_SAMPLER_WAITS_H
#define SWTRACE_ENGINES_SAMPLER_WAITS_H

#include "swtrace/engines/sampler/record.h"
#include "swtrace/engines/sampler/store.h"
#include "swtrace/engines/sampler/thinner.h"

struct wait_context {
	struct store *store;
	GHashTable *frames;
	uint64_t period; /* Between two looks, in nanoseconds. */
};

/* Starts as zero, but for the first two. */
struct waits {
	const struct wait_context *context;
	struct store_task *task;
	uint64_t since; /* The start of the current wait; 0 while the thread runs. */
	uint64_t counted_to;
	uint32_t cpu;
	bool preempted;
	uint64_t seen_at; /* 0 until a look has given the next three. */
	uint64_t look_interval;
	enum nrm_sample_state state;
	struct stack stack;
	struct stack last_running;
	struct stack last_wait;
	unsigned int waits_since_running;
	uint64_t unseen; /* Blocked time that is still to be given to a stack. */
	uint64_t unplaced; /* The same of time in the run queue. */
	struct thinner thinners[SAMPLE_STATES];
};

void waits_begin(struct waits *waits, uint64_t time, uint32_t cpu, bool preempted);
/* Whether a RECORD_WAIT is of the current wait. */
bool waits_wants(const struct waits *waits, const struct record *look);
/* Takes over the reference to the frame. */
void waits_seen(struct waits *waits, const struct record *look, struct stack stack);
void waits_end(struct waits *waits, uint64_t time, uint64_t latency);
void waits_add_untold(struct waits *waits, struct untold untold);
/* Notes where the thread was running. */
void waits_running(struct waits *waits, uint64_t time, struct stack stack);
/* Stores what has passed of a wait that has gone on for `slice` or longer. */
void waits_advance(struct waits *waits, uint64_t time, uint64_t slice);
/* Stores all that is left, and releases the frames. */
void waits_finish(struct waits *waits, uint64_t time);

#endif
