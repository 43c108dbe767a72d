// SPDX-License-Identifier: GPL-2.0-only
/*
 * Steps user code. The trap flag is set last thing before each return to user mode, and taken back
 * first thing after, so the program, its signal frames, its children and its debugger never see it.
 */
#include <linux/uaccess.h>

#include "fred.h"
#include "x86.h"

static void take_flag_back(struct pi_arch_task *arch, struct pt_regs *regs)
{
	if (arch->armed && !arch->own_flag)
		regs->flags &= ~X86_EFLAGS_TF;
	arch->armed = false;
}

static bool entered_by_syscall(const struct pt_regs *regs)
{
	if (pi_uses_fred())
		return pi_fred_entered_by_syscall(regs);
	return regs->cx == regs->ip && regs->r11 == regs->flags;
}

void pi_arch_leave_user(struct pi_task *task, bool at_syscall)
{
	struct pi_arch_task *arch = &task->arch;
	struct pt_regs *regs = task_pt_regs(current);
	/* seccomp and debuggers act before the sys_enter tracepoint, and may skip it. */
	bool by_syscall = entered_by_syscall(regs) && regs->ip != arch->user.address;

	arch->fresh = false;
	if (!arch->armed)
		return;
	if (by_syscall && !arch->own_flag && !pi_uses_fred())
		regs->r11 &= ~X86_EFLAGS_TF;
	take_flag_back(arch, regs);
	if ((at_syscall || by_syscall) && arch->user_pending) {
		arch->user_pending = false;
		pi_call_begin(task);
	}
}

/* The flag is set again on the way back to user mode. */
void pi_arch_signal(struct pi_task *task, bool handled)
{
	if (task->flood.skipping)
		task->arch.user_pending = false;
}

static void end_pending(struct pi_task *task, struct pt_regs *regs, u8 flags)
{
	if (task->arch.user_pending)
		pi_insn_record(task, regs, NULL, flags);
	task->arch.user_pending = false;
}

/* Looks at the instruction that is next. `flags` says whether the one before has completed. */
static void observe(struct pi_task *task, struct pt_regs *regs, u8 flags)
{
	struct pi_arch_task *arch = &task->arch;

	if (!user_64bit_mode(regs)) {
		end_pending(task, regs, flags);
		pi_task_enter_compat(task);
		return;
	}
	task->compat = false;
	if (flags && pi_window_unwound(task, regs->sp)) {
		end_pending(task, regs, flags);
		pi_window_close(task);
	}
	pi_window_enter(task, regs->ip, regs->sp);
	arch->fresh = pi_task_wants_steps(task);
	if (!arch->fresh)
		return;
	pi_insn_read_user(&arch->user, regs->ip);
	arch->user.stack = regs->sp;
	if (pi_task_recording(task)) {
		pi_insn_record(task, regs, &arch->user, arch->user_pending ? flags : 0);
		arch->user_pending = true;
	}
}

/* Another thread may have faulted the page in after we tried to read it. */
static void reread_code(struct pi_task *task)
{
	struct pi_insn *insn = &task->arch.user;
	struct pi_insn again = *insn;

	pi_insn_read_user(&again, insn->address);
	if (again.code_bytes <= insn->code_bytes)
		return;
	*insn = again;
	if (task->arch.user_pending)
		pi_record_data(task, PITRACE_CODE, 0, 0, 0, 0, insn->code, insn->code_bytes);
}

static bool clean_pushed_flags(const struct pt_regs *regs)
{
	u8 __user *second_byte = (u8 __user *)regs->sp + 1;
	u8 value = (regs->flags & ~X86_EFLAGS_TF) >> 8;

	return !copy_to_user_nofault(second_byte, &value, 1);
}

/* Returns whether the instruction has completed. */
static bool finish_instruction(struct pi_task *task, struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;
	const struct pi_insn *insn = &arch->user;
	u16 traits;

	if (unlikely(insn->code_bytes < PITRACE_CODE_BYTES))
		reread_code(task);
	traits = pi_insn_traits_run(insn, regs->ip);
	if (traits & (PI_POPS_FLAGS | PI_INTERRUPT_RETURN))
		arch->armed = false; /* The flags are now the program's own. */
	take_flag_back(arch, regs);
	if ((traits & PI_PUSHES_FLAGS) && !arch->own_flag && regs->sp < insn->stack &&
	    !clean_pushed_flags(regs)) {
		/* The page has just become read-only: run it again, and let that fault. */
		regs->ip = insn->address;
		regs->sp = insn->stack;
		return false;
	}
	return !(traits & PI_REPEATS) || regs->ip != insn->address;
}

bool pi_user_trap(struct pi_task *task, struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;
	bool ours = arch->armed && !arch->own_flag;
	bool stepped_out = arch->stepping;

	if (stepped_out)
		pi_kernel_left(task, regs);
	if ((stepped_out || arch->traps_on_return) && regs->ip == arch->user.address) {
		/* No user instruction has run yet. */
		take_flag_back(arch, regs);
		ours |= stepped_out;
	} else if (!arch->armed) {
		return false;
	} else if (finish_instruction(task, regs)) {
		observe(task, regs, PITRACE_COMPLETED);
	} else if (ours) {
		pi_repeat_hurry(&arch->user, regs);
	}
	if (ours)
		pi_task_hold(task);
	return ours;
}

void pi_user_return(struct pi_probe *probe, struct pt_regs *regs)
{
	struct pi_task *task = probe->task;
	struct pi_arch_task *arch = &task->arch;

	pi_task_end_hold(task);
	if (arch->armed)
		pi_arch_leave_user(task, false);
	/* A call that is to be made again has been wound back to its instruction. */
	if (regs->ip == arch->user.address)
		task->in_call = false;
	pi_call_end(task);
	if (!probe->stepped)
		pi_arch_stop_kernel(task, PITRACE_GAP_STEP_LOST);
	arch->flag_in_frame = false;
	arch->stepped_frames = 0;
	if (unlikely(READ_ONCE(task->detaching))) {
		pi_arch_stop_kernel(task, PITRACE_GAP_OUTSIDE_FUNCTION);
		pi_task_release_self(task, PITRACE_DETACHED, 0);
		return;
	}
	if (!arch->fresh || regs->ip != arch->user.address) {
		if (memcmp(task->name, current->comm, sizeof(task->name)))
			pi_record_name(task);
		observe(task, regs, 0);
	}
	if (!arch->fresh) {
		/* Without the flag the way out may be sysret, which is not stepped. */
		pi_arch_stop_kernel(task, PITRACE_GAP_OUTSIDE_FUNCTION);
		return;
	}
	arch->own_flag = regs->flags & X86_EFLAGS_TF;
	arch->traps_on_return = pi_fred_traps_on_return(regs);
	arch->armed = true;
	regs->flags |= X86_EFLAGS_TF;
}
