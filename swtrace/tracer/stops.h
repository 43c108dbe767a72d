/* SPDX-License-Identifier: MIT */
/* What to do when a thread stops, and how to resume it. */
#ifndef SWTRACE_TRACER_STOPS_H
#define SWTRACE_TRACER_STOPS_H

#include <sys/ptrace.h>

#include "swtrace/tracer/thread.h"

void tracer_handle(struct tracer *tracer, pid_t tid, int status);
/* Resumes a thread that is between two instructions, in the best way that its state allows. */
void thread_advance(struct thread *thread);
/* Appends the events of its outer frames. Returns whether they lead to the thread's start. */
bool thread_unwind(struct thread *thread, GArray *frames);
/* Writes where the thread is, for a thread whose instructions are recorded from here on. */
void thread_begin_window(struct thread *thread);
void thread_resume(struct thread *thread, enum run run, enum __ptrace_request request, int signal);
/* Makes the thread stop again at once, outside any system call. */
void thread_settle(struct thread *thread);
void thread_interrupt(const struct thread *thread);
void thread_store_cpu(struct thread *thread);

#endif
