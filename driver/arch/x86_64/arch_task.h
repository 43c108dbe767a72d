/* SPDX-License-Identifier: GPL-2.0-only */
/* What common code needs to know of x86-64. arch.h lists the functions that go with it. */
#ifndef PITRACE_ARCH_TASK_H
#define PITRACE_ARCH_TASK_H

#include <linux/preempt.h>
#include <linux/ptrace.h>

#include <asm/irqflags.h>
#include <asm/processor-flags.h>

#include "budget.h"
#include "pitrace_abi.h"

#define PI_ARCH_REGISTERS PITRACE_X86_REGISTERS
#define PI_ARCH_STEPS_HANDLERS true
#define PI_BREAKPOINTS 4

struct perf_event;

/* The instruction that is about to run. */
struct pi_insn {
	unsigned long address;
	unsigned long stack;
	u8 code[PITRACE_CODE_BYTES];
	u8 code_bytes;
	u8 shadow_bytes; /* Of leading instructions after which the trap may not come. */
	u16 traits; /* enum pi_trait */
};

struct pi_arch_task {
	struct pi_insn user;
	bool armed; /* The saved user flags hold a trap flag that we want. */
	bool own_flag; /* The program, or its debugger, wants it too. */
	bool traps_on_return; /* See fred.h. */
	bool fresh; /* Nothing has happened since `user` was recorded. */
	bool user_pending;

	struct pi_insn kernel;
	bool stepping; /* Kernel traps are welcome. */
	bool kernel_pending;
	bool resume_at_switch;
	bool flag_in_frame; /* It was switched out below an interrupted, stepped frame. */
	u8 stepped_frames; /* Stepped faults and interrupts that will return to stepped code. */
	u8 kprobe_steps; /* Left for reaching the function after its kprobe. */
	unsigned long hidden_until; /* Where the driver's own code returns to. */
	unsigned long function, function_stack;
	struct pi_budget budget;
	bool wants_grace;
	bool owes_switch; /* A request to reschedule has been put off. */
	u64 grace_until;
	u32 interrupted_at; /* task->steps when the last stepped interrupt began, then ended. */
	u32 interrupt_steps;
	u32 ticks_to_skip;
	bool in_interrupt;

	struct perf_event *breakpoints[PI_BREAKPOINTS];
};

/* Stops the stepping of the code that is running, and says whether it was being stepped. */
static __always_inline bool pi_arch_pause(void)
{
	if (!(native_save_fl() & X86_EFLAGS_TF))
		return false;
	asm volatile("pushfq; andq %0, (%%rsp); popfq" : : "i"(~X86_EFLAGS_TF) : "memory", "cc");
	return true;
}

static __always_inline void pi_arch_resume(void)
{
	asm volatile("pushfq; orq %0, (%%rsp); popfq" : : "i"(X86_EFLAGS_TF) : "memory", "cc");
}

/*
 * A kprobe's int3 counts as an NMI, which hides the context that it hit. With interrupts enabled
 * that was neither an NMI nor a hard interrupt.
 */
static inline bool pi_arch_kprobe_in_task(const struct pt_regs *regs)
{
	return in_task() || ((regs->flags & X86_EFLAGS_IF) && !in_serving_softirq());
}

static inline void pi_arch_hide_until(struct pi_arch_task *arch, unsigned long address)
{
	arch->hidden_until = address;
}

#endif
