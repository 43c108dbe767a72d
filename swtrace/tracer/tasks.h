/* SPDX-License-Identifier: MIT */
/* Processes and threads as they come and go. */
#ifndef SWTRACE_TRACER_TASKS_H
#define SWTRACE_TRACER_TASKS_H

#include "swtrace/tracer/thread.h"

#define SEIZE_OPTIONS                                                                             \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | \
	 PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)

struct nrm_error *process_attach(struct tracer *tracer, pid_t pid, enum attach_mode mode);
/* Starts to release a process, or all; each is gone from tracer->processes when that is done. */
void process_detach(struct tracer *tracer, pid_t pid);
struct thread *thread_find(struct tracer *tracer, pid_t tid);
/*
 * Spins briefly, since a step ends sooner than a sleeping CPU wakes. Where that fails, as when the
 * target needs this CPU, it is tried only now and then. Returns as waitpid() with WNOHANG does.
 */
pid_t tracer_poll_for_stop(struct tracer *tracer, pid_t tid, int *status);
/* Waits until an interrupted thread can run no more of its code. Its stop is reported later. */
void thread_await_halt(const struct thread *thread);
/* Waits for this thread alone. False when it has died, which will be reported later. */
bool thread_await(const struct thread *thread, int *status);
void thread_first_stop(struct thread *thread);
void thread_cloned(struct thread *parent, int event);
struct thread *thread_execed(struct tracer *tracer, pid_t pid);
void thread_store_names(struct thread *thread);
/* These two free the thread. */
void thread_exited(struct thread *thread, int status);
void thread_release(struct thread *thread);
void tracer_release_unclaimed(struct tracer *tracer);
void tracer_defer(struct tracer *tracer, pid_t tid, int status);

#endif
