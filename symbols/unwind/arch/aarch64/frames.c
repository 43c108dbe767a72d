/* SPDX-License-Identifier: MIT */
#include <nrm.h>

#include "symbols/unwind/arch.h"

enum {
	FRAME = 29,
	LINK_COLUMN = 30,
	STACK = 31,
	LINK = 32
};

const struct unwind_arch unwind_arch = {
	.id = NRM_ARCH_AARCH64,
	.stack_slot = STACK,
	.return_slot = LINK,
	.return_column = LINK_COLUMN,
	.chain_slot = FRAME,
	.signature_bits = ~0ULL << 48,
	.call_lengths = { 4 },
	.perf_mask = (1ULL << 33) - 1,
	.perf_slots = { 0,  1,	2,  3,	4,  5,	6,  7,	8,    9,     10,
			11, 12, 13, 14, 15, 16, 17, 18, 19,   20,    21,
			22, 23, 24, 25, 26, 27, 28, 29, LINK, STACK, PERF_SLOT_PC },
};

void registers_from_ptrace(struct registers *registers, const void *general)
{
	registers_from_perf(registers, general);
}

/* The record may lie anywhere in its frame, so the caller's stack pointer is only a lower bound. */
bool arch_follow_chain(struct registers *registers, read_word_fn *read, void *context)
{
	uint64_t frame = registers->value[FRAME], caller_frame, pc;

	if (!read(context, frame, &caller_frame) || !read(context, frame + 8, &pc))
		return false;
	registers->pc = pc;
	register_set(registers, FRAME, caller_frame);
	register_set(registers, STACK, frame + 16);
	return true;
}

/* The ABI's chain of frames makes the code's own account needless. */
uint64_t arch_frame_size(const uint8_t *code __attribute__((unused)),
			 size_t size __attribute__((unused)))
{
	return 0;
}

bool arch_find_return(const struct code_range *code __attribute__((unused)),
		      uint64_t address __attribute__((unused)),
		      struct frame_layout *ret __attribute__((unused)))
{
	return false;
}
