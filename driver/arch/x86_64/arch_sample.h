/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PITRACE_ARCH_SAMPLE_H
#define PITRACE_ARCH_SAMPLE_H

#include <asm/fsgsbase.h>
#include <asm/msr.h>
#include <asm/ptrace.h>

/* Returns false for 32-bit code. */
static inline bool pi_arch_sample_registers(struct pt_regs *regs, u64 *out)
{
	const u64 values[] = { regs->ax,  regs->bx,  regs->cx,	regs->dx,  regs->si, regs->di,
			       regs->bp,  regs->sp,  regs->ip,	regs->r8,  regs->r9, regs->r10,
			       regs->r11, regs->r12, regs->r13, regs->r14, regs->r15 };

	memcpy(out, values, sizeof(values));
	return user_64bit_mode(regs);
}

static inline unsigned long pi_arch_thread_pointer(struct pt_regs *regs)
{
	return x86_fsbase_read_cpu();
}

/* The index in an interrupt's stack trace of the code that it interrupted, or `count`. */
static inline unsigned int pi_arch_interrupted_frame(const unsigned long *trace, unsigned int count,
						     struct pt_regs *regs)
{
	unsigned int i = 0;

	while (i < count && trace[i] != regs->ip)
		i++;
	return i;
}

#endif
