/* SPDX-License-Identifier: MIT */
/* A traced thread and its process. Each part of the tracer keeps its own share of the state. */
#ifndef SWTRACE_TRACER_THREAD_H
#define SWTRACE_TRACER_THREAD_H

#include "swtrace/tracer/breakpoints.h"
#include "swtrace/tracer/calls.h"
#include "swtrace/tracer/function.h"
#include "swtrace/tracer/outlet.h"
#include "swtrace/tracer/sequence.h"
#include "swtrace/tracer/signals.h"
#include "swtrace/tracer/space.h"
#include "swtrace/tracer/step.h"
#include "swtrace/tracer/values.h"
#include "swtrace/tracer/tracer.h"

struct process {
	pid_t pid;
	unsigned int threads;
	unsigned int unseen_threads; /* Attached, and not yet stopped. */
	pid_t yields_to; /* The thread whose call it is released for, which goes last. */
	const char *yield_reason;
	bool leaving;
	bool attached; /* The tracer has not seen it start. */
	bool forbids_clock; /* Reading the processor's clock is a fault in it. */
	bool ignores_trap;
	bool trap_action_lost; /* The kernel has reset an ignored SIGTRAP, as any trap makes it. */
	const struct filter *filter; /* Its last seccomp filter beyond the collector's, or NULL. */
};

/* How a thread was last resumed. */
enum run {
	RUN_IDLE, /* It will stop again before it runs an instruction. */
	RUN_FREE, /* Unrecorded, at full speed. */
	RUN_STEP,
	RUN_SEQUENCE, /* Up to a breakpoint, through code that cannot be stepped. */
	RUN_TO_CALL,
	RUN_IN_CALL,
	RUN_SIGNAL, /* Taking a signal; it stops before a handler's first instruction. */
	RUN_ACCELERATED,
};

enum scope {
	SCOPE_BEFORE_EXEC,
	SCOPE_OUTSIDE, /* Waiting for a call of --function. */
	SCOPE_CALL,
	SCOPE_ALL,
};

struct thread {
	struct tracer *tracer;
	struct process *process;
	struct space *space;
	struct outlet *outlet; /* NULL under SCOPE_BEFORE_EXEC. */
	pid_t tid;
	enum run run;
	enum scope scope;
	struct cpu cpu;
	bool cpu_changed;
	bool unseen; /* Attached, and not yet stopped. */
	bool recording; /* Its NRM_TASK_STACK is written, and no gap has begun since. */
	bool foreign; /* It runs code that cannot be decoded or read. */
	bool ending; /* Its exit is among the deferred stops, so it must not be resumed. */
	bool must_settle; /* See execution_hide_step(). */
	uint64_t mapping_calls_before; /* Its space's count when its own call began. */

	struct step_state step;
	struct values_state values;
	struct sequence_state sequence;
	struct call_state call;
	struct signal_state signal;
	struct breakpoint_state breakpoints;
	struct function_state function;
	void *accelerated; /* Freed with g_free(). */
};

static inline bool thread_in_scope(const struct thread *thread)
{
	return thread->scope >= SCOPE_CALL && !thread->foreign;
}

#endif
