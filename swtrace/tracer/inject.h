/* SPDX-License-Identifier: MIT */
/* Has a stopped thread make a system call for the tracer. */
#ifndef SWTRACE_TRACER_INJECT_H
#define SWTRACE_TRACER_INJECT_H

#include "swtrace/tracer/arch.h"

struct thread;

/*
 * Has a thread that is between two instructions make a call. Returns as cpu_call_result(), or
 * -EPERM when a seccomp filter may forbid the call and cannot be suspended.
 */
int64_t inject_call(struct thread *thread, const struct system_call *call);
/* The same, with argument `index` pointing to a copy of `data` (at most 64 bytes). */
int64_t inject_call_with(struct thread *thread, struct system_call call, unsigned int index,
			 const void *data, size_t size);

#endif
