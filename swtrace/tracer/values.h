/* SPDX-License-Identifier: MIT */
/* What --regs and --values record of a thread that is stopped. Without them, these do nothing. */
#ifndef SWTRACE_TRACER_VALUES_H
#define SWTRACE_TRACER_VALUES_H

#include "swtrace/tracer/arch.h"

#define VALUES_LOADED_BYTES 1024

struct thread;

struct values_state {
	/* Steps until all registers are recorded again. Set it to 0 when others may have changed.
	 */
	unsigned int until_state;
	/* What the running instruction is going to load, in the order of its accesses. */
	size_t loaded_size;
	uint8_t loaded[VALUES_LOADED_BYTES];
};

/* Before the thread runs on: all its registers, if they are due. */
void values_record_state(struct thread *thread);
void values_before_step(struct thread *thread, const struct execution *execution);
void values_after_step(struct thread *thread, const struct execution *execution);
/* Records a call's result, and what it wrote: the memory is at hand to tell that exactly. */
void values_record_result(struct thread *thread, struct nrm_event *result);
/* At a handler's first instruction. `before` is the stack pointer that the signal found. */
void values_record_signal_frame(struct thread *thread, uint64_t before);
/* At a fatal signal: a debugger will want more of the stack than the trace has touched. */
void values_record_stack(struct thread *thread);

#endif
