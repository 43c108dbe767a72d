/* SPDX-License-Identifier: MIT */
/* A faster way than stepping to run and record a thread. The fast engine is one. */
#ifndef SWTRACE_TRACER_ACCELERATOR_H
#define SWTRACE_TRACER_ACCELERATOR_H

#include <stdbool.h>
#include <stdint.h>

struct space;
struct thread;
struct tracer;

enum admission {
	ADMITTED, /* The thread has been resumed as RUN_ACCELERATED. */
	ADMISSION_WAIT, /* It stays stopped, and the accelerator will advance it later. */
	ADMISSION_STEP, /* Its next instruction must be stepped. */
	ADMISSION_REFUSED, /* So must any other, for the time being. */
};

struct accelerator {
	/* Makes tracer->accelerator_state, and frees it after the last thread. */
	void *(*start)(struct tracer *tracer);
	void (*finish)(struct tracer *tracer);
	/* At an attached thread's first stop, before anything else looks at its registers. */
	void (*first_stop)(struct thread *thread);
	/* Whether it runs code that an earlier collector left. It is stepped out, unrecorded. */
	bool (*is_in_stale_code)(struct thread *thread);
	/* For a thread between two instructions, in scope or waiting for --function. */
	enum admission (*enter)(struct thread *thread);
	/* Records what ran and, unless `lost`, makes thread->cpu the program's own state. */
	void (*leave)(struct thread *thread, bool lost);
	/* Serves threads that have not stopped. Returns the nanoseconds until it must run again. */
	uint64_t (*poll)(struct tracer *tracer);
	/* Gives the outlets what running and sleeping threads have done so far. */
	void (*collect)(struct tracer *tracer);
	/* For a stopped thread that is let go as it is; see rescue.h. */
	void (*rescue)(struct thread *thread);
	void (*forget_thread)(struct thread *thread);

	/* The rest is called only for a space whose `accelerated` it has set. */
	/* The thread is about to make thread->call.made. */
	void (*before_call)(struct thread *thread);
	/* Code in this range may be other than it was; if `unseen`, also later, with no warning. */
	void (*code_changed)(struct space *space, uint64_t start, uint64_t end, bool unseen);
	/* Takes its memory out of the process, until the thread next enters. False if it had none.
	 */
	bool (*withdraw)(struct thread *thread);
	void (*fork_space)(struct space *child, const struct space *parent);
	void (*free_space)(struct space *space);
};

#endif
