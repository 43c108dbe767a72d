/* SPDX-License-Identifier: MIT */
/*
 * The stub lets a thread finish a system call by itself, whether or not a tracer is still there.
 * It is a few dozen instructions (arch/NAME/stub.S), copied into unused bytes behind the vdso's
 * code or another module's. It makes up to three calls, its *steps*, adds up their results, and
 * returns to the program as the first call would have.
 *
 * All of its state is on the thread's stack, below the red zone. From high addresses to low: the
 * frame, the steps' data, and the steps from last to first. The stack pointer is at the current
 * step. So any later tracer can take the call over.
 */
#ifndef SWTRACE_TRACER_STUB_H
#define SWTRACE_TRACER_STUB_H

#include <poll.h>

#include "swtrace/tracer/cut_call.h"

#define STUB_MAX_STEPS 3
#define STUB_MAX_DATA 192

struct stub_step {
	struct system_call call;
	int64_t expected; /* With this positive result the next step follows; any other ends. */
	int64_t weight; /* 1 when a positive result adds to what is done, else 0. */
	int64_t if_zero; /* What stands for a result of 0, when nothing is done. */
	uint64_t frame;
	/* For a wait: the call ends when all of these bits are among watched.revents. */
	uint64_t fatal_events;
	struct pollfd watched;
} __attribute__((aligned(16)));

struct stub_plan {
	pid_t tid;
	uint64_t frame;
	unsigned int count;
	struct stub_step steps[STUB_MAX_STEPS];
	size_t data_size;
	uint8_t data[STUB_MAX_DATA]; /* Filled from its end. */
};

void stub_plan_init(struct stub_plan *plan, pid_t tid, const struct cpu *cpu);
/* Returns the address at which the steps will find a copy. */
uint64_t stub_add_data(struct stub_plan *plan, const void *data, size_t size);
/* The step counts towards what is done, and is the last, until the caller changes that. */
struct stub_step *stub_add_call(struct stub_plan *plan, const struct system_call *call);
/* A ppoll() for one descriptor. `timeout` is the address of a struct timespec, or 0. */
struct stub_step *stub_add_wait(struct stub_plan *plan, int fd, short events, uint64_t timeout);

/* Changes *cpu, which has just returned from the call, to run the plan. False if it cannot. */
bool stub_enter(struct stub_plan *plan, struct cpu *cpu, const struct cut_call *call);

enum stub_exit {
	STUB_NOT_ENTERED,
	STUB_CALL_ENDED,
	STUB_CALL_OPEN,
};

/*
 * For a thread that is at the stub's system call, or just after it: reads *call from its stack,
 * and changes *cpu to the program's own state, with the result that the call has so far.
 */
enum stub_exit stub_leave(pid_t tid, struct cpu *cpu, struct cut_call *call);

#endif
