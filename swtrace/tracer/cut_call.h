/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_TRACER_CUT_CALL_H
#define SWTRACE_TRACER_CUT_CALL_H

#include "swtrace/system/proc.h"
#include "swtrace/tracer/arch.h"

/* A system call that may have returned before its end, and how far it has come. */
struct cut_call {
	struct system_call made; /* As the program made it. */
	int64_t done; /* The bytes, messages or events so far. */
	uint64_t began; /* By nrm_now(); 0 when that is not known. */
	uint64_t deadline; /* 0 until a timeout has been found. */
	int64_t done_at_last_look; /* When its rest was last planned. */
	int32_t if_handled; /* With nothing done: its result, should a signal handler run. */
	bool woken; /* A signal or an interrupt is known to have reached the thread. */
	bool may_poll; /* Its seccomp filter is known to allow ppoll(). */
	bool without_stub; /* The thread may make calls only from its own code. */
	bool ready; /* A wait for its descriptor has just succeeded. */
};

/* For a result that may also be the call's natural end. */
static inline bool cut_call_was_woken(pid_t tid, struct cut_call *call)
{
	struct proc_status status;

	if (!call->woken && proc_read_status(tid, &status))
		call->woken = (status.pending | status.shared_pending) & ~status.blocked;
	return call->woken;
}

#endif
