// SPDX-License-Identifier: GPL-2.0-only
#include <linux/unistd.h>

#include <asm/syscall.h>

#include "calls.h"
#include "record.h"

void pi_call_begin(struct pi_task *task)
{
	struct pt_regs *regs = task_pt_regs(current);
	unsigned long arguments[6];

	task->call = syscall_get_nr(current, regs);
	/* What that one leaves in the registers is no result. */
	task->in_call = task->call != __NR_rt_sigreturn;
	syscall_get_arguments(current, regs, arguments);
	pi_record_data(task, PITRACE_SYSCALL, 0, task->call, 0, 0, arguments, sizeof(arguments));
}

static long result(void)
{
	struct pt_regs *regs = task_pt_regs(current);

	return syscall_get_error(current, regs) ?: syscall_get_return_value(current, regs);
}

static void end_with(struct pi_task *task, long value)
{
	if (task->in_call)
		pi_record(task, PITRACE_RESULT, 0, task->call, value);
	task->in_call = false;
}

void pi_call_end(struct pi_task *task)
{
	if (task->in_call)
		end_with(task, result());
}

void pi_call_interrupt(struct pi_task *task, const struct k_sigaction *action)
{
	long value = result();

	if (value == -ERESTARTNOINTR ||
	    (value == -ERESTARTSYS && (action->sa.sa_flags & SA_RESTART)))
		task->in_call = false;
	else if (value == -ERESTARTSYS || value == -ERESTARTNOHAND ||
		 value == -ERESTART_RESTARTBLOCK)
		value = -EINTR;
	end_with(task, value);
}
