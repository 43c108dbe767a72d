/* SPDX-License-Identifier: GPL-2.0-only */
/* What common code needs to know of ppc64le. arch.h lists the functions that go with it. */
#ifndef PITRACE_ARCH_TASK_H
#define PITRACE_ARCH_TASK_H

#include <linux/irqflags.h>
#include <linux/types.h>

#include "budget.h"
#include "pitrace_abi.h"

#define PI_ARCH_REGISTERS PITRACE_POWER_REGISTERS
/* Neither a kprobe's handler nor an interrupt's can be stepped safely. */
#define PI_ARCH_STEPS_HANDLERS false
#define PI_RESERVED_LOADS 5
#define PI_PAUSE_WORD 0x68630000 /* xori r3,r3,0 */

/* The instruction that is about to run. */
struct pi_insn {
	unsigned long address;
	u32 words[PITRACE_CODE_BYTES / sizeof(u32)];
	u8 code_bytes;
};

struct pi_load {
	unsigned long address;
	u64 values[2];
	u8 size;
	u8 target; /* The register. */
};

/* See reservation.c. The first load is the larx. */
struct pi_reservation {
	struct pi_load loads[PI_RESERVED_LOADS];
	u8 count;
	u8 steps_left;
	bool loading; /* The last load's value is still to come. */
};

struct pi_arch_task {
	struct pi_insn user;
	struct pi_reservation user_reservation;
	bool armed; /* The saved user state holds a stepping bit that we want. */
	bool in_syscall; /* Its end arms the thread. */
	bool entering_handler;
	bool user_pending;
	bool redo; /* The pending stcx. is failing only because its page is not writable yet. */
	struct pi_unshare *unshare;

	struct pi_insn kernel;
	struct pi_reservation kernel_reservation;
	bool stepping; /* Kernel traps are welcome. */
	bool kernel_pending;
	bool resume_at_switch;
	bool flag_in_frame; /* It was switched out below an interrupted, stepped frame. */
	bool unmasking; /* Stepping cannot stop before the interrupt mask is cleared. */
	unsigned long hidden_until; /* Where the driver's own code returns to. */
	struct pi_budget budget;
	unsigned long window_return;
};

/*
 * Stops the stepping of the code that is running, and says whether it was being stepped. The
 * instruction does nothing, unless the trap before it sees it.
 */
static __always_inline bool pi_arch_pause(void)
{
	register unsigned long stepped asm("r3") = 0;

	asm volatile(".long %1" : "+r"(stepped) : "i"(PI_PAUSE_WORD) : "memory");
	return stepped;
}

/* A masked interrupt clears MSR_EE at any time, so the MSR is rewritten with that bit off. */
static __always_inline void pi_arch_resume(void)
{
	unsigned long enabled = mfmsr() & MSR_EE;

	__hard_irq_disable();
	if (READ_ONCE(local_paca->irq_happened) & PACA_IRQ_HARD_DIS)
		enabled = 0;
	mtmsr_isync(mfmsr() | enabled | MSR_SE);
}

static inline void pi_arch_hide_until(struct pi_arch_task *arch, unsigned long address)
{
	arch->hidden_until = address;
}

static inline bool pi_arch_kprobe_in_task(const struct pt_regs *regs)
{
	return in_task();
}

#endif
