/* SPDX-License-Identifier: MIT */
/*
 * The one rule for a system call that tracing has interrupted. A traced thread is woken by its
 * tracer's interrupts, and by signals that it ignores. Its call then fails with EINTR, returns a
 * short count, or starts its timeout afresh. These functions make it end as it would untraced.
 *
 * They serve any user of ptrace. What they arrange needs no tracer from then on, so the thread may
 * be detached at once. They allocate nothing, and may be called in a signal handler.
 *
 *	PTRACE_SEIZE; restart_sight(); PTRACE_INTERRUPT
 *	at the stop, and again before a much later PTRACE_DETACH or PTRACE_CONT: restart_thread()
 */
#ifndef SWTRACE_TRACER_RESTART_H
#define SWTRACE_TRACER_RESTART_H

#include "swtrace/tracer/cut_call.h"

/* What only a sleeping thread shows. All zeros will do when nothing was seen. */
struct restart_sighting {
	bool asleep;
	struct system_call call;
	uint64_t pc;
	uint64_t sleeps; /* How often it had given up the CPU. */
	int processor; /* Where it last ran, and when by that one's scheduler clock. */
	uint64_t last_ran;
	uint64_t deadline; /* Kept between two calls of restart_thread(). */
};

/* For a thread that has been seized, just before its interrupt. */
void restart_sight(pid_t tid, struct restart_sighting *ret);
/*
 * At the stop for an interrupt, or for `signal` if that is not 0. Reads and writes the thread's
 * registers. Any further call must be for the same stop.
 */
void restart_thread(pid_t tid, struct restart_sighting *sighting, int signal);

/* The parts of restart_thread(), for a tracer that keeps a thread's registers and its calls. */

/* At a stop other than a system call's: the call that the thread is returning from, if any. */
void restart_identify(pid_t tid, const struct cpu *cpu, const struct restart_sighting *sighting,
		      struct cut_call *ret);

enum restart_outcome {
	RESTART_UNTOUCHED, /* The call has ended, and *cpu is as it was. */
	RESTART_ENDED, /* It has ended in the stub, and *cpu is the program's own state again. */
	RESTART_BY_KERNEL, /* It is made again, unless a signal handler runs first. */
	RESTART_IN_STUB, /* The same for its rest; *cpu is at the stub (stub.h). */
};

/*
 * After a call has returned, at its exit stop or any later one: decides how it goes on. Before it
 * runs, the thread must pass a stop for an interrupt or a signal, or be detached.
 */
enum restart_outcome restart_arrange(pid_t tid, struct cpu *cpu, struct cut_call *call);
/* Before a signal is passed on: takes the thread out of the stub if the signal ends the call. */
bool restart_yield_to_signal(pid_t tid, struct cpu *cpu, int signal);

#endif
