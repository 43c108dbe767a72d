// SPDX-License-Identifier: GPL-2.0-only
/*
 * Steps user code. The kernel has no hook on the way back to user mode here, so the stepping bit is
 * set at the end of each trap, system call and context switch, and stays set for a signal handler.
 */
#include <linux/sched/signal.h>

#include <asm/syscall.h>

#include "power.h"

/* A debugger that steps the thread owns the bit too. */
static bool debugger_steps(struct pi_task *task)
{
	return test_tsk_thread_flag(task->thread, TIF_SINGLESTEP);
}

static void set_stepping(struct pi_task *task, bool wanted)
{
	struct pt_regs *regs = task_pt_regs(task->thread);

	if (wanted)
		regs_set_return_msr(regs, regs->msr | MSR_SE);
	else if (task->arch.armed && !debugger_steps(task))
		regs_set_return_msr(regs, regs->msr & ~MSR_SE);
	task->arch.armed = wanted;
}

static void end_pending(struct pi_task *task, const struct pt_regs *regs, u8 flags)
{
	if (task->arch.user_pending)
		pi_insn_record(task, regs, NULL, flags);
	task->arch.user_pending = false;
}

/*
 * A function starts in its caller's frame, so a longjmp to the caller leaves the same stack pointer
 * as a helper that saves registers. Such a helper has the function's return address in r0.
 */
static bool left_function(const struct pi_task *task, const struct pt_regs *regs)
{
	unsigned long home = task->arch.window_return;
	bool returned = regs->nip == home || (regs->nip == regs->link && regs->gpr[0] != home);

	return pi_window_unwound(task, regs->gpr[1] + returned);
}

/* Looks at the instruction that is next. `flags` says whether the one before has completed. */
static void observe(struct pi_task *task, const struct pt_regs *regs, u8 flags)
{
	struct pi_arch_task *arch = &task->arch;
	bool was_outside;

	if (is_32bit_task() || !(regs->msr & MSR_LE)) {
		end_pending(task, regs, flags);
		pi_task_enter_compat(task);
		return;
	}
	task->compat = false;
	if (flags && left_function(task, regs)) {
		end_pending(task, regs, flags);
		pi_window_close(task);
	}
	was_outside = task->window == PI_WINDOW_CLOSED;
	pi_window_enter(task, regs->nip, regs->gpr[1]);
	if (was_outside)
		arch->window_return = regs->link;
	pi_insn_read_user(&arch->user, regs->nip);
	if (pi_task_recording(task)) {
		pi_insn_record(task, regs, &arch->user, arch->user_pending ? flags : 0);
		arch->user_pending = true;
	}
}

/* Its page had not been faulted in when the instruction was recorded. */
static void reread_code(struct pi_task *task)
{
	struct pi_insn *insn = &task->arch.user;

	if (insn->code_bytes || !task->arch.user_pending)
		return;
	pi_insn_read_user(insn, insn->address);
	if (insn->code_bytes)
		pi_record_data(task, PITRACE_CODE, 0, 0, 0, 0, insn->words, insn->code_bytes);
}

/* The thread starts a handler with one bctrl in a trampoline, which changes only the link. */
static void catch_up_with_handler(struct pi_task *task, const struct pt_regs *regs)
{
	struct pt_regs before = *regs;

	task->arch.entering_handler = false;
	before.nip = regs->link - PI_INSN_BYTES;
	if (regs->nip == regs->ctr)
		observe(task, &before, 0);
}

void pi_arch_leave_user(struct pi_task *task, bool at_syscall)
{
	struct pi_arch_task *arch = &task->arch;

	set_stepping(task, false);
	if (!at_syscall)
		return;
	pi_task_end_hold(task);
	pi_reservation_drop(&arch->user_reservation);
	arch->in_syscall = true;
	reread_code(task);
	if (arch->user_pending)
		pi_call_begin(task);
	arch->user_pending = false;
}

static void follow_reservation(struct pi_task *task, struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;
	enum pi_outcome outcome;

	if (debugger_steps(task) || task->compat)
		return;
	outcome = pi_reservation_before(&arch->user_reservation, &arch->user, regs);
	if (outcome == PI_PAGE_FAULT) {
		arch->redo = true;
		pi_unshare_ask(arch, arch->user_reservation.loads[0].address);
	} else if (outcome == PI_EMULATED) {
		observe(task, regs, PITRACE_COMPLETED);
		pi_reservation_before(&arch->user_reservation, &arch->user, regs);
	}
}

bool pi_user_trap(struct pi_task *task, struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;
	bool ours = !debugger_steps(task);

	if (!arch->armed)
		return false;
	pi_task_end_hold(task);
	pi_arch_stop_kernel(task, PITRACE_GAP_STEP_LOST);
	arch->flag_in_frame = false;
	arch->in_syscall = task->in_call = false;
	if (arch->redo) {
		arch->redo = false;
		regs_set_return_ip(regs, arch->user.address);
	} else {
		if (arch->entering_handler)
			catch_up_with_handler(task, regs);
		reread_code(task);
		pi_reservation_after(&arch->user_reservation, regs);
		observe(task, regs, PITRACE_COMPLETED);
	}
	follow_reservation(task, regs);
	set_stepping(task, pi_task_wants_steps(task));
	if (ours)
		pi_task_hold(task);
	return ours;
}

static bool will_restart(struct pt_regs *regs)
{
	switch (trap_norestart(regs) ? 0 : -syscall_get_error(current, regs)) {
	case ERESTARTSYS:
	case ERESTARTNOINTR:
	case ERESTARTNOHAND:
	case ERESTART_RESTARTBLOCK:
		return true;
	default:
		return false;
	}
}

static void resume_at(struct pi_task *task, const struct pt_regs *regs, unsigned long address)
{
	struct pi_arch_task *arch = &task->arch;
	struct pt_regs resumed = *regs;

	resumed.nip = address;
	arch->redo = false;
	arch->entering_handler = false;
	observe(task, &resumed, 0);
	pi_reservation_drop(&arch->user_reservation);
	pi_reservation_before(&arch->user_reservation, &arch->user, &resumed);
	set_stepping(task, pi_task_wants_steps(task));
}

void pi_user_syscall_exit(struct pi_task *task, struct pt_regs *regs)
{
	/* seccomp and debuggers act before the sys_enter tracepoint, and may skip it. */
	if (!task->arch.in_syscall && regs->nip == task->arch.user.address + PI_INSN_BYTES)
		pi_arch_leave_user(task, true);
	task->arch.in_syscall = false;
	if (!will_restart(regs))
		pi_call_end(task);
	if (memcmp(task->name, current->comm, sizeof(task->name)))
		pi_record_name(task);
	resume_at(task, regs, regs->nip - (will_restart(regs) ? PI_INSN_BYTES : 0));
}

void pi_user_redirect(struct pi_task *task, unsigned long address)
{
	resume_at(task, task_pt_regs(current), address);
}

void pi_arch_signal(struct pi_task *task, bool handled)
{
	struct pi_arch_task *arch = &task->arch;

	if (handled) {
		arch->redo = false;
		pi_unshare_forget(arch);
		pi_reservation_drop(&arch->user_reservation);
		arch->entering_handler = true;
		arch->user_pending = false;
	}
	set_stepping(task, pi_task_wants_steps(task));
}

/* A thread that is attached in the midst of these must not pass the bit on to the child. */
static bool may_be_forking(struct pt_regs *regs)
{
	unsigned long number = regs->gpr[0];

	return trap_is_syscall(regs) && (number == __NR_fork || number == __NR_vfork ||
					 number == __NR_clone || number == __NR_clone3);
}

/* The thread is not `current` yet. One that was just attached runs one instruction unseen. */
void pi_user_switch_in(struct pi_task *task)
{
	bool seen = task->arch.user.address;

	if (!task->arch.in_syscall && (seen || !may_be_forking(task_pt_regs(task->thread))))
		set_stepping(task, pi_task_wants_steps(task) || (!seen && !task->dormant));
}

/* Linux offers only data breakpoints on these processors. */
bool pi_arch_set_breakpoints(struct pi_task *task, const struct pi_entries *entries)
{
	return false;
}

/* This is also the last call for a thread, once it has been released. */
void pi_arch_clear_breakpoints(struct pi_task *task)
{
	pi_unshare_forget(&task->arch);
}
