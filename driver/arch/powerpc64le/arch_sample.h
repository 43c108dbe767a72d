/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PITRACE_ARCH_SAMPLE_H
#define PITRACE_ARCH_SAMPLE_H

#include <linux/uaccess.h>

#include <asm/ptrace.h>

/* Returns false for 32-bit code. */
static inline bool pi_arch_sample_registers(struct pt_regs *regs, u64 *out)
{
	memcpy(out, regs->gpr, sizeof(regs->gpr));
	out[32] = regs->nip;
	out[33] = regs->link;
	return !is_32bit_task();
}

static inline unsigned long pi_arch_thread_pointer(struct pt_regs *regs)
{
	return regs->gpr[13];
}

/*
 * The index in an interrupt's stack trace of the code that it interrupted, or `count`. A trace has
 * the saved link of each frame, so that code's entry is stale: find it by its caller's.
 */
static inline unsigned int pi_arch_interrupted_frame(const unsigned long *trace, unsigned int count,
						     struct pt_regs *regs)
{
	unsigned long frame, link;
	unsigned int i = 1;

	if (get_kernel_nofault(frame, (unsigned long *)regs->gpr[1]) ||
	    get_kernel_nofault(link, (unsigned long *)frame + STACK_FRAME_LR_SAVE))
		return count;
	while (i < count && trace[i] != link)
		i++;
	return i < count ? i - 1 : count;
}

#endif
