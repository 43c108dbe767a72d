/* SPDX-License-Identifier: MIT */
/* Releases a process before a system call that would not work while it is traced. */
#ifndef SWTRACE_TRACER_YIELD_H
#define SWTRACE_TRACER_YIELD_H

#include <stdbool.h>

struct thread;

/* Returns whether the call is put off until a process has been released. */
bool yield_before_call(struct thread *thread);

#endif
