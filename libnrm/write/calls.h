/* SPDX-License-Identifier: MIT */
/*
 * Follows a thread's calls in user code while it is recorded or passed over, so that a window can
 * begin with its outer frames. Where it loses track it forgets frames rather than guess.
 */
#ifndef LIBNRM_WRITE_CALLS_H
#define LIBNRM_WRITE_CALLS_H

#include "libnrm/bytes.h"
#include "libnrm/writer.h"

/* An address in a home mapping. */
struct nrm_code_place {
	uint64_t address;
	uint32_t home;
};

/* A call or a return. */
struct nrm_transfer {
	struct nrm_code_place end; /* Of its instruction. */
	uint64_t next; /* Where it leads, unless it ends its block. */
	struct nrm_operand slot; /* Of the return address on the stack; its size is 0 for none. */
	uint16_t insn;
	bool is_call, conditional;
};

/* What a block does to the call stack. */
struct nrm_block_calls {
	struct nrm_code_place start;
	uint16_t insn_count, count;
	bool in_kernel;
	const uint64_t *addresses; /* Of its instructions. */
	struct nrm_transfer transfers[];
};

/* `block` lies `shift` above `home`. Release the results with free(); NULL means no memory. */
struct nrm_block_calls *nrm_block_calls_new(uint32_t arch, const struct nrm_block *block,
					    uint32_t home, uint64_t shift);
/* `whole` must outlive it. */
struct nrm_block_calls *nrm_block_calls_part(const struct nrm_block_calls *whole, uint32_t first,
					     uint32_t count, uint32_t value_count);

struct nrm_open_call {
	struct nrm_code_place resumes;
	uint64_t slot; /* 0 when unknown. */
	bool is_signal; /* Then `resumes.address` is the real one. */
};

struct nrm_call_stack {
	struct nrm_bytes frames; /* struct nrm_open_call, the outermost first. */
	struct nrm_bytes parked; /* struct nrm_bytes: the frames of the stacks that it has left. */
	const struct nrm_transfer *pending; /* The next block will show what it did. */
	uint64_t pending_slot;
	uint32_t home; /* Of the last block. */
};

/* `values` are those of the block's record, unaligned. */
void nrm_call_stack_run(struct nrm_call_stack *stack, const struct nrm_block_calls *block,
			const uint8_t *values);
/* In place of that, for a call or a return that led `to` there. `slot` is 0 when unknown. */
void nrm_call_stack_follow(struct nrm_call_stack *stack, const struct nrm_transfer *transfer,
			   struct nrm_code_place to, uint64_t slot);
/* Takes any event but an outer frame. */
void nrm_call_stack_event(struct nrm_call_stack *stack, const struct nrm_event *event);
void nrm_call_stack_push(struct nrm_call_stack *stack, struct nrm_open_call frame);
/* Lets a call or return that ended the last block take effect, as if it were taken. */
void nrm_call_stack_settle(struct nrm_call_stack *stack);
/* How many frames a trace gets, and the event of each, with its home for a mapping. */
size_t nrm_call_stack_depth(const struct nrm_call_stack *stack);
struct nrm_event nrm_call_stack_frame(const struct nrm_call_stack *stack, size_t depth);
void nrm_call_stack_clear(struct nrm_call_stack *stack);

#endif
