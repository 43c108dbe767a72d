/* SPDX-License-Identifier: GPL-2.0-only */
/* What changes when the processor enters and leaves the kernel through FRED, not the IDT. */
#ifndef PITRACE_FRED_H
#define PITRACE_FRED_H

#include <linux/ptrace.h>

#include <asm/cpufeature.h>
#include <asm/trapnr.h>

#ifdef CONFIG_X86_FRED
#define pi_uses_fred() cpu_feature_enabled(X86_FEATURE_FRED)

/* `syscall` leaves no trace in rcx and r11, but the frame names it. */
static inline bool pi_fred_entered_by_syscall(const struct pt_regs *regs)
{
	return regs->fred_ss.type == EVENT_TYPE_OTHER;
}

/*
 * Returning from a system call, an `int` or an exec with the trap flag set counts as the end of
 * that instruction, so a trap comes before the next one runs.
 */
static inline bool pi_fred_traps_on_return(const struct pt_regs *regs)
{
	return pi_uses_fred() && regs->fred_ss.swevent;
}
#else
#define pi_uses_fred() false
#define pi_fred_entered_by_syscall(regs) false
#define pi_fred_traps_on_return(regs) false
#endif

#endif
