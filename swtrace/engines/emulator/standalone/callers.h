/* SPDX-License-Identifier: MIT */
/* The calls that a thread makes while it is not recorded, so that a window has its outer frames. */
#ifndef SWTRACE_ENGINES_EMULATOR_STANDALONE_CALLERS_H
#define SWTRACE_ENGINES_EMULATOR_STANDALONE_CALLERS_H

#include "libnrm/write/calls.h"
#include "swtrace/engines/emulator/standalone/blocks.h"

struct callers {
	struct nrm_call_stack stack;
	const struct block *pending; /* It has BLOCK_LINKS, and has begun. */
};

/* Returns whether callers_arrive() must hear where the block leads. */
static inline bool callers_enter(struct callers *callers, const struct block *block)
{
	callers->pending = block->roles & BLOCK_LINKS ? block : NULL;
	return callers->pending;
}

/* The thread goes on at `next`, or has `faulted` there. `stack_pointer` is 0 when unknown. */
void callers_arrive(struct callers *callers, uint64_t next, bool faulted, uint64_t stack_pointer);
/* A handler begins, for which the thread left `address`; or it has ended. */
void callers_signal(struct callers *callers, enum nrm_transition_kind what, uint64_t address);
/* The stack pointer of the outermost frame on the present stack, or 0. */
uint64_t callers_outermost(const struct callers *callers);
void callers_copy(struct callers *to, const struct callers *from);
void callers_forget(struct callers *callers);

/* The region of some code, or NULL. */
typedef const struct code_region *callers_locate_fn(void *context, uint64_t address);

/* Needs that no record is open. */
void callers_record(const struct callers *callers, callers_locate_fn *locate, void *context);

#endif
