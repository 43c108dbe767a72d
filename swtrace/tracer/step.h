/* SPDX-License-Identifier: MIT */
/* Running and recording one instruction. */
#ifndef SWTRACE_TRACER_STEP_H
#define SWTRACE_TRACER_STEP_H

#include <glib.h>

#include "swtrace/tracer/arch.h"

struct space;
struct thread;

struct step_state {
	struct execution execution; /* The instruction that is running, or that ran last. */
	bool by_breakpoint; /* It runs up to a breakpoint after it, not for one step. */
	bool stalled; /* The last step trapped, and changed no register. */
	GQueue unfinished; /* See step_suspend(). */
};

/* Valid until the next call. */
const struct insn *step_decode(struct space *space, uint64_t address);
void step_start(struct thread *thread);
void step_finish(struct thread *thread, bool trapped);
/* Removes what the step has left for the program to see; step_finish() does that too. */
void step_hide(struct thread *thread, bool completed);
void step_record(struct thread *thread, const struct execution *execution);
void step_record_registers(struct thread *thread, const struct insn *insn);
/* Keeps an instruction that thread->cpu is in the middle of, until the thread comes back to it. */
void step_suspend(struct thread *thread, const struct execution *execution);
bool step_is_suspended(const struct thread *thread);
/* Hands over the one that the thread is at, if there is one. */
bool step_take_suspended(struct thread *thread, struct execution *ret);

#endif
