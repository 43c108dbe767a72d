// SPDX-License-Identifier: GPL-2.0-only
/* Steps kernel code. The trap runs like an NMI: it may take no lock and must not fault. */
#include <linux/cc_platform.h>

#include <asm/trapnr.h>

#include "fred.h"
#include "x86.h"

/* After a preemption the next one is put off for this many steps, or this long. */
#define GRACE_STEPS (2 * PI_MIN_STEPS_PER_SLICE)
#define MAX_GRACE_NS (NSEC_PER_SEC / 2)
/* After a stepped interrupt the thread gets as many steps as that took, and at least these. */
#define MIN_STEPS_PER_INTERRUPT 256
#define MAX_KPROBE_STEPS 128
#define MAX_DISPLACED_BYTES 32
#define DIRECT_CALL 0xe8

#define DIVERTED (PITRACE_IN_KERNEL | PITRACE_DIVERTED)

/* These deliver or intercept debug traps in ways under which stepping has not been tried. */
enum pitrace_obstacle pi_arch_kernel_obstacle(void)
{
	if (pi_uses_fred())
		return PITRACE_OBSTACLE_FRED;
	if (cpu_feature_enabled(X86_FEATURE_XENPV) || cc_platform_has(CC_ATTR_GUEST_MEM_ENCRYPT))
		return PITRACE_OBSTACLE_PLATFORM;
	return PITRACE_OBSTACLE_NONE;
}

bool pi_arch_in_kernel_trace(const struct pi_task *task)
{
	return task->arch.stepping;
}

static bool start(struct pi_task *task, enum pitrace_gap reason)
{
	struct pi_arch_task *arch = &task->arch;

	if (READ_ONCE(task->detaching))
		return false;
	if (arch->stepping) {
		arch->stepped_frames++;
	} else {
		arch->stepping = true;
		pi_budget_start(&arch->budget);
	}
	arch->kernel_pending = false;
	pi_record_gap(task, reason, DIVERTED);
	return true;
}

bool pi_arch_start_kernel(struct pi_task *task)
{
	return start(task, PITRACE_GAP_KERNEL_ENTRY);
}

static void end_interrupt(struct pi_task *task)
{
	struct pi_arch_task *arch = &task->arch;

	if (arch->in_interrupt) {
		arch->interrupt_steps = task->steps - arch->interrupted_at;
		arch->interrupted_at = task->steps;
	}
	arch->in_interrupt = false;
}

static void end_grace(struct pi_arch_task *arch)
{
	if (arch->owes_switch) {
		set_tsk_need_resched(current);
		set_preempt_need_resched();
	}
	arch->owes_switch = false;
	arch->grace_until = 0;
}

/*
 * Where traps are slow, stepping through the scheduler takes longer than a time slice, and the
 * thread would never get out of it. To the kernel this looks like a stretch without preemption.
 */
static void put_off_preemption(struct pi_arch_task *arch)
{
	u32 steps = arch->budget.steps - arch->budget.preempted_at;

	if (steps >= GRACE_STEPS || (steps % PI_STEPS_PER_BUDGET_CHECK == 0 &&
				     ktime_get_mono_fast_ns() > arch->grace_until)) {
		end_grace(arch);
	} else if (need_resched() || test_thread_flag(TIF_NEED_RESCHED_LAZY)) {
		clear_tsk_need_resched(current);
		clear_preempt_need_resched();
		arch->owes_switch = true;
	}
}

static void stop(struct pi_task *task)
{
	struct pi_arch_task *arch = &task->arch;

	end_grace(arch);
	arch->stepping = false;
	arch->kernel_pending = false;
	arch->hidden_until = 0;
	arch->kprobe_steps = 0;
	arch->function = 0;
	end_interrupt(task);
}

void pi_arch_stop_kernel(struct pi_task *task, enum pitrace_gap reason)
{
	if (!task->arch.stepping)
		return;
	pi_record_gap(task, reason, DIVERTED);
	stop(task);
}

static void end_pending(struct pi_task *task, struct pt_regs *regs)
{
	if (task->arch.kernel_pending)
		pi_insn_record(task, regs, NULL, PITRACE_IN_KERNEL | PITRACE_COMPLETED);
	task->arch.kernel_pending = false;
}

void pi_kernel_left(struct pi_task *task, struct pt_regs *regs)
{
	end_pending(task, regs);
	stop(task);
}

static void stop_here(struct pi_task *task, struct pt_regs *regs, enum pitrace_gap reason)
{
	end_pending(task, regs);
	pi_arch_stop_kernel(task, reason);
	regs->flags &= ~X86_EFLAGS_TF;
}

static bool over_budget(struct pi_arch_task *arch, const struct pt_regs *regs)
{
	if (arch->grace_until)
		put_off_preemption(arch);
	return pi_budget_spent(&arch->budget, (regs->flags & X86_EFLAGS_IF) && !arch->owes_switch);
}

/* The driver's own code, and the way from a kprobe back to its function, are left out. */
static bool is_hidden(struct pi_task *task, struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;

	if (arch->kprobe_steps) {
		if (regs->ip - arch->function - 1 >= MAX_DISPLACED_BYTES && --arch->kprobe_steps)
			return true;
		arch->kprobe_steps = 0;
	}
	if (arch->hidden_until) {
		if (regs->ip != arch->hidden_until)
			return true;
		arch->hidden_until = 0;
	}
	if (!pi_is_own(regs->ip))
		return false;
	end_pending(task, regs);
	arch->hidden_until = READ_ONCE_NOCHECK(*(unsigned long *)regs->sp);
	pi_record(task, PITRACE_OWN_CALL, DIVERTED, arch->hidden_until, 0);
	return true;
}

/* Returns whether the code that an iretq went back to was being stepped. */
static bool follow_interrupt_return(struct pi_task *task, struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;
	bool nested = arch->stepped_frames;

	/* sync_core() returns to the very next instruction. */
	if (regs->ip == arch->kernel.address + 2)
		return true;
	arch->stepped_frames -= nested;
	end_interrupt(task);
	if (regs->flags & X86_EFLAGS_TF)
		return true;
	end_pending(task, regs);
	if (!nested)
		stop(task);
	return false;
}

static bool function_returned(const struct pi_arch_task *arch, const struct pt_regs *regs)
{
	return arch->function && regs->sp == arch->function_stack + sizeof(long);
}

/*
 * Against AMD's SRSO, a kernel function returns by calling "lea 8(%rsp), %rsp; ret". The entry code
 * of an exception that comes there, such as our trap, does the work of both, so neither has a trap.
 */
static void record_safe_return(struct pi_task *task, const struct pt_regs *regs)
{
	static const u8 safe_return[] = { 0x48, 0x8d, 0x64, 0x24, 0x08, 0xc3 };
	const u8 flags = PITRACE_IN_KERNEL | PITRACE_COMPLETED;
	struct pi_insn *insn = &task->arch.kernel, called;
	unsigned long target;
	struct pt_regs before;
	s32 distance;

	if (!task->arch.kernel_pending || insn->code[0] != DIRECT_CALL)
		return;
	memcpy(&distance, insn->code + 1, sizeof(distance));
	target = insn->address + 1 + sizeof(distance) + distance;
	if (regs->ip == target)
		return;
	pi_insn_read_kernel(&called, target);
	if (memcmp(called.code, safe_return, sizeof(safe_return)))
		return;
	before = *regs;
	before.ip = target;
	before.sp -= 2 * sizeof(long);
	pi_insn_record(task, &before, &called, flags);
	before.ip += sizeof(safe_return) - 1;
	before.sp += sizeof(long);
	pi_insn_read_kernel(insn, before.ip);
	pi_insn_record(task, &before, insn, flags);
}

void pi_kernel_trap(struct pi_task *task, struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;
	struct pi_insn *insn = &arch->kernel;
	u16 traits = arch->kernel_pending ? pi_insn_traits_run(insn, regs->ip) : 0;
	u8 flags = PITRACE_IN_KERNEL;

	/* The trap flag travels through the context switch, ahead of its thread. */
	if (task->thread != current)
		return;
	if (!arch->stepped_frames)
		arch->flag_in_frame = false;
	if (!arch->stepping) {
		regs->flags &= ~X86_EFLAGS_TF;
		return;
	}
	record_safe_return(task, regs);
	if ((traits & PI_INTERRUPT_RETURN) && !follow_interrupt_return(task, regs))
		return;
	if (traits & PI_POPS_FLAGS)
		regs->flags |= X86_EFLAGS_TF;
	if (over_budget(arch, regs)) {
		stop_here(task, regs, PITRACE_GAP_BUDGET);
		return;
	}
	if ((traits & PI_REPEATS) && regs->ip == insn->address) {
		pi_repeat_hurry(insn, regs);
		return;
	}
	if (is_hidden(task, regs))
		return;
	if (function_returned(arch, regs) || READ_ONCE(task->detaching)) {
		stop_here(task, regs, PITRACE_GAP_OUTSIDE_FUNCTION);
		return;
	}
	pi_insn_read_kernel(insn, regs->ip);
	if (insn->traits & PI_UNSAFE) {
		stop_here(task, regs, PITRACE_GAP_UNSAFE_INSTRUCTION);
		return;
	}
	if (arch->kernel_pending)
		flags |= PITRACE_COMPLETED;
	pi_insn_record(task, regs, insn, flags);
	arch->kernel_pending = true;
}

bool pi_arch_switch_out(struct pi_task *task, bool stepped, bool preempted)
{
	struct pi_arch_task *arch = &task->arch;

	arch->budget.yielded_at = 0;
	arch->owes_switch = false;
	arch->grace_until = 0;
	if (!arch->stepping)
		return arch->flag_in_frame || arch->stepped_frames;
	if (!stepped) {
		arch->flag_in_frame = true;
	} else if (preempted && pi_budget_preempted(&arch->budget)) {
		pi_arch_stop_kernel(task, PITRACE_GAP_PREEMPTED);
	} else {
		arch->wants_grace = preempted;
		arch->hidden_until = 0;
		arch->resume_at_switch = true;
	}
	return arch->flag_in_frame || arch->stepped_frames;
}

bool pi_arch_switch_in(struct pi_task *task)
{
	if (!task->arch.resume_at_switch)
		return false;
	task->arch.resume_at_switch = false;
	if (task->arch.wants_grace)
		task->arch.grace_until = ktime_get_mono_fast_ns() + MAX_GRACE_NS;
	pi_record_gap(task, PITRACE_GAP_SWITCH, DIVERTED);
	return true;
}

void pi_arch_fork(struct pi_task *child, const struct pi_task *parent)
{
	if (parent->arch.stepping && pi_task_recording(child))
		child->arch.stepping = child->arch.resume_at_switch = true;
}

void pi_arch_enter_kernel_function(struct pi_task *task, struct pt_regs *regs,
				   unsigned long address)
{
	if (!start(task, PITRACE_GAP_KPROBE))
		return;
	task->arch.function = address;
	task->arch.function_stack = regs->sp;
	task->arch.kprobe_steps = MAX_KPROBE_STEPS;
	regs->flags |= X86_EFLAGS_TF;
}

static bool is_stepping_kernel_code(const struct pi_arch_task *arch)
{
	return arch->stepping && !arch->hidden_until && !arch->kprobe_steps;
}

void pi_kernel_fault(struct pi_probe *probe, unsigned long address, struct pt_regs *regs)
{
	struct pi_task *task = probe->task;

	if (!(regs->flags & X86_EFLAGS_TF) || !is_stepping_kernel_code(&task->arch))
		return;
	pi_record(task, PITRACE_FAULT, DIVERTED, X86_TRAP_PF, address);
	probe->step = pi_arch_start_kernel(task);
}

static bool may_step_interrupt(struct pi_task *task, bool tick)
{
	struct pi_arch_task *arch = &task->arch;

	if (tick && arch->ticks_to_skip) {
		arch->ticks_to_skip--;
		return false;
	}
	if (arch->in_interrupt || in_serving_softirq() ||
	    task->steps - arch->interrupted_at <
		    max_t(u32, arch->interrupt_steps, MIN_STEPS_PER_INTERRUPT))
		return false;
	return arch->stepping ? is_stepping_kernel_code(arch) && !arch->flag_in_frame : !task->held;
}

void pi_kernel_interrupt(struct pi_probe *probe, int vector, bool tick)
{
	struct pi_task *task = probe->task;

	if (!(task->session->flags & PITRACE_INTERRUPTS) ||
	    !(pi_task_recording(task) || task->arch.stepping))
		return;
	if (probe->stepped) {
		pi_record(task, PITRACE_INTERRUPT, PITRACE_IN_KERNEL, vector, 0);
	} else if (may_step_interrupt(task, tick)) {
		pi_record(task, PITRACE_INTERRUPT, DIVERTED, vector, 0);
		task->arch.interrupted_at = task->steps;
		task->arch.in_interrupt = probe->step = pi_arch_start_kernel(task);
		if (tick)
			task->arch.ticks_to_skip = task->session->tick_divisor - 1;
	} else {
		pi_record(task, PITRACE_INTERRUPT, PITRACE_IN_KERNEL, vector, 0);
		pi_record_gap(task, PITRACE_GAP_INTERRUPT, PITRACE_IN_KERNEL);
	}
}
