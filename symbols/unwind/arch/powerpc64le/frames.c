/* SPDX-License-Identifier: MIT */
#include <nrm.h>

#include "symbols/unwind/arch.h"

enum {
	STACK = 1,
	LINK = 32,
	LINK_COLUMN = 65,
	PERF_NIP = 32,
	PERF_LINK = 36,
	SAVED_LINK = 16
};

const struct unwind_arch unwind_arch = {
	.id = NRM_ARCH_PPC64LE,
	.stack_slot = STACK,
	.return_slot = LINK,
	.return_column = LINK_COLUMN,
	.chain_slot = STACK,
	.call_lengths = { 4 },
	.perf_mask = 0xffffffffULL | 1ULL << PERF_NIP | 1ULL << PERF_LINK,
	.perf_slots = { 0,   1,	 2,  3,	 4,  5,	 6,  7,	 8,  9,	 10,
			11,  12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
			22,  23, 24, 25, 26, 27, 28, 29, 30, 31, PERF_SLOT_PC,
			LINK },
};

void registers_from_ptrace(struct registers *registers, const void *general)
{
	const uint64_t *words = general;

	registers_from_perf(registers, words);
	register_set(registers, LINK, words[PERF_LINK]);
}

bool arch_follow_chain(struct registers *registers, read_word_fn *read, void *context)
{
	uint64_t caller_frame, pc;

	if (!read(context, registers->value[STACK], &caller_frame) ||
	    !read(context, caller_frame + SAVED_LINK, &pc))
		return false;
	registers->pc = pc;
	register_set(registers, STACK, caller_frame);
	return true;
}

/* The back chain makes a frame's size known without its code. */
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
