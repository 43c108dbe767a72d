/* SPDX-License-Identifier: MIT */
/* Blocks with their sites, cut into segments at each place where the call stack can change. */
#ifndef LIBNRM_REPLAY_CODE_H
#define LIBNRM_REPLAY_CODE_H

#include <stdatomic.h>

#include "libnrm/replay/functions.h"

/* How control leaves a segment. */
enum transfer {
	TRANSFER_NEAR, /* Falls through, or jumps directly: never out of a caller. */
	TRANSFER_FAR, /* An indirect jump, which may be a longjmp or the end of a throw. */
	TRANSFER_CALL,
	TRANSFER_RETURN,
	TRANSFER_THUNK_RETURN, /* A return, or the indirect jump of a retpoline. */
	TRANSFER_UNSEEN, /* An interrupt, or code that is missing from the trace. */
};

enum segment_trait {
	SEGMENT_THUNK = 1 << 0,
	/* It sets the stack pointer, and not from the frame pointer: it may switch stacks. */
	SEGMENT_SETS_STACK = 1 << 1,
	/* And it loads that value or the target of its jump, as from a saved context. */
	SEGMENT_LOADS_CONTEXT = 1 << 2,
	/* Its last instruction is the one with which setjmp() saves the address to go on at. */
	SEGMENT_SETS_JUMP = 1 << 3,
	/* Its last instruction is the one with which longjmp() loads that address, or looks alike.
	 */
	SEGMENT_MAY_LONG_JUMP = 1 << 4,
};

struct segment {
	uint32_t id;
	uint32_t family;
	uint16_t first, count;
	uint8_t exit; /* enum transfer */
	uint8_t traits; /* enum segment_trait */
	bool at_entry;
	/*
	 * Its slot is where a call stores the return address, where a return or a switch finds its
	 * target, what a block of one instruction loads, or the address's place in a jump buffer:
	 * this value plus the displacement. NRM_NO_VALUE when that is not known.
	 */
	uint8_t slot_value;
	int64_t slot_displacement;
	uint64_t address;
	const struct nrm_inlined *inlined;
	const struct nrm_site *last;
};

struct code {
	struct nrm_code shown;
	uint64_t start;
	uint32_t home; /* The mapping. */
	uint32_t segment_count;
	struct segment segments[];
};

const struct code *nrm_code_load(struct nrm_replay *replay, uint32_t block);
/* Some of a block's instructions. */
const struct code *nrm_code_part(struct nrm_replay *replay, uint32_t block, uint32_t first,
				 uint32_t count);

/* `block` comes from a run event. */
static inline const struct code *code_of(struct nrm_replay *replay, uint32_t block)
{
	const struct code *code = atomic_load_explicit(&replay->codes[block], memory_order_acquire);

	return LIKELY(code) ? code : nrm_code_load(replay, block);
}

#endif
