/* SPDX-License-Identifier: MIT */
/* Follows the system calls that change what a process has mapped. */
#ifndef SWTRACE_TRACER_MAPPINGS_H
#define SWTRACE_TRACER_MAPPINGS_H

#include "swtrace/tracer/arch.h"

struct space;
struct thread;

struct claim {
	uint64_t start;
	uint64_t end;
};

/* The addresses that a call acts on or asks for, whoever has mapped them. Most calls claim none. */
struct claim mappings_claim(const struct system_call *call);
void mappings_before_call(struct thread *thread);
/* Whether a call that is under way may yet map, unmap or protect a part of this range. */
bool mappings_are_claimed(const struct space *space, uint64_t start, uint64_t end);
void mappings_after_call(struct thread *thread, uint64_t result, bool failed);
/* Withdraws the accelerator if a limit calls for it. Returns whether the call is being retried. */
bool mappings_make_room(struct thread *thread, int64_t result);

#endif
