/* SPDX-License-Identifier: MIT */
/* System calls: recording them, following their effects, and keeping them from being disturbed. */
#ifndef SWTRACE_TRACER_CALLS_H
#define SWTRACE_TRACER_CALLS_H

#include "swtrace/tracer/arch.h"

struct thread;

#define SYSCALL_STOP (SIGTRAP | 0x80)

/* The call that a thread is in, or made last. */
struct call_state {
	struct system_call made;
	uint64_t time; /* Of its first entry. */
	bool foreign; /* It has the numbers of another ABI. */
	bool restarts; /* The next entry continues the call that was recorded. */
	bool postponed; /* See yield.h. */
	bool shortened; /* Its timeout argument is the tracer's. */
	bool dispatched; /* Calls from unknown code raise SIGSYS, as under Wine. */
};

void call_entered(struct thread *thread);
void call_returned(struct thread *thread);
/* Turns the EINTR of a call that only tracing has interrupted into a restart. */
void call_undo_interruption(struct thread *thread);
bool call_will_restart(const struct thread *thread);

#endif
