/* SPDX-License-Identifier: MIT */
/* System calls: recording them, following their effects, and keeping them from being disturbed. */
#ifndef SWTRACE_TRACER_CALLS_H
#define SWTRACE_TRACER_CALLS_H

#include "swtrace/tracer/filter.h"
#include "swtrace/tracer/restart.h"

struct thread;

#define SYSCALL_STOP (SIGTRAP | 0x80)

/* The call that a thread is in, or made last. */
struct call_state {
	struct system_call made;
	struct cut_call cut; /* Its progress across interruptions. */
	struct restart_sighting sighting; /* From the attach to the first stop. */
	const struct filter *filter_before, *filter_pushed; /* See filter_before_call(). */
	bool filters_known;
	bool unwatched; /* The thread may be in a call that the tracer has not seen begin. */
	bool recorded; /* Its entry is in the trace, and its result is not. */
	bool foreign; /* It has the numbers of another ABI. */
	bool restarts; /* The next entry continues the call that was seen. */
	bool in_stub; /* See stub.h. */
	bool postponed; /* See yield.h. */
	bool dispatched; /* Calls from unknown code raise SIGSYS, as under Wine. */
};

/* For a thread that has been seized, just before its first interrupt. */
void call_sight(struct thread *thread);
/* These two handle a call's stops, and resume the thread. */
void call_entered(struct thread *thread);
void call_returned(struct thread *thread);
/*
 * Takes over a call that an accelerator made and whose entry it has recorded. thread->cpu is the
 * program's own state at the call's return. Records the result, or arranges for the call to go on;
 * does not resume the thread.
 */
void call_adopt(struct thread *thread, const struct system_call *made, uint64_t entry_time);
/* These follow the effects of a call of a thread that is not stopped, and record nothing. */
void call_watch_before(struct thread *thread, const struct system_call *made);
void call_watch_after(struct thread *thread, int64_t result);

/* At a stop for a signal or an interrupt: makes a call that it has cut short go on. */
void call_undo_interruption(struct thread *thread);
/* Before a signal is passed on, and when its handler is about to run. */
void call_yield_to_signal(struct thread *thread, int signal);
void call_end_by_handler(struct thread *thread);
/* Whether the thread's next instruction makes the same call again, or its rest. */
bool call_will_restart(const struct thread *thread);

#endif
