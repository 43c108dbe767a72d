/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_TRACER_ARCH_AARCH64_REGISTERS_H
#define SWTRACE_TRACER_ARCH_AARCH64_REGISTERS_H

/* The words of cpu->raw: a struct user_pt_regs, and two of our own. */
enum {
	WORD_NUMBER = 8,
	WORD_SCRATCH = 17,
	WORD_LINK = 30,
	WORD_SP,
	WORD_PC,
	WORD_STATE,
	WORD_COUNT,
	WORD_CALL = WORD_COUNT, /* The call that the kernel holds the thread to be in, or -1. */
	WORD_IS_32_BIT,
};

#endif
