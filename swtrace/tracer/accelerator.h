/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_TRACER_ACCELERATOR_H
#define SWTRACE_TRACER_ACCELERATOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct space;
struct thread;
struct tracer;

/* A faster way than stepping to run and record a thread. */
struct accelerator {
	size_t state_size; /* Of tracer->accelerator_state, which starts as zeros. */
	/* Resumes the thread as RUN_ACCELERATED, or returns false to have it stepped. */
	bool (*enter)(struct thread *thread);
	/* Records what ran and, unless `lost`, makes thread->cpu the program's own state. */
	void (*leave)(struct thread *thread, bool lost);
	void (*system_call_stop)(struct thread *thread);
	/*
	 * Serves threads that have not stopped. Returns the nanoseconds for which the tracer may
	 * sleep before it calls again: 0 to spin, UINT64_MAX for no limit.
	 */
	uint64_t (*poll)(struct tracer *tracer);
	/* Code in this range may be other than it was; if `unseen`, also later, with no warning. */
	void (*code_changed)(struct space *space, uint64_t start, uint64_t end, bool unseen);
	/* The program is about to map, unmap or protect this range. */
	void (*range_claimed)(struct space *space, uint64_t start, uint64_t end);
	/* Takes its memory out of the process, until it next enters. False if it had none. */
	bool (*withdraw)(struct thread *thread);
	void (*free_space)(struct space *space);
};

#endif
