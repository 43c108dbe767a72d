// SPDX-License-Identifier: GPL-2.0-only
/* Recording only inside the calls of one user function, or of one kernel function. */
#include <linux/sched/signal.h>

#include "hooks.h"
#include "probes.h"

static bool is_entry(const struct pi_task *task, unsigned long address)
{
	u32 count = READ_ONCE(task->entry_count);

	while (count--)
		if (READ_ONCE(task->entries[count]) == address)
			return true;
	return false;
}

void pi_window_enter(struct pi_task *task, unsigned long address, unsigned long stack)
{
	if (task->window == PI_WINDOW_CLOSED && is_entry(task, address)) {
		task->window = PI_WINDOW_OPEN;
		task->window_stack = stack;
		task->window_on_signal_stack = on_sig_stack(stack);
	}
	pi_task_check_maps(task);
	if (!task->announced && pi_task_recording(task)) {
		task->announced = true;
		pi_record(task, PITRACE_RESUME, 0, stack, smp_processor_id());
	}
}

bool pi_window_unwound(const struct pi_task *task, unsigned long stack)
{
	if (task->window != PI_WINDOW_OPEN)
		return false;
	/* A handler's own stack may lie anywhere. */
	if (!!on_sig_stack(stack) != task->window_on_signal_stack)
		return task->window_on_signal_stack;
	return stack > task->window_stack;
}

void pi_window_close(struct pi_task *task)
{
	task->window = PI_WINDOW_CLOSED;
	task->announced = false;
	pi_record_gap(task, PITRACE_GAP_OUTSIDE_FUNCTION, 0);
}

int pi_window_set_function(struct pi_task *task, const struct pitrace_function *request)
{
	u32 i;

	for (i = 0; i < request->count; i++)
		WRITE_ONCE(task->entries[i], request->entries[i]);
	smp_store_release(&task->entry_count, request->count);
	WRITE_ONCE(task->step_between_calls, !pi_arch_set_breakpoints(task));
	return task->step_between_calls;
}

static int on_kernel_function(struct kprobe *kprobe, struct pt_regs *regs)
{
	struct pi_probe probe;
	struct pi_task *task;

	/* Stepping each interrupt that hits a target could leave the CPU time for nothing else. */
	if (!pi_arch_kprobe_in_task(regs))
		return 0;
	task = pi_probe_enter_from_trap(&probe);
	if (!task)
		return 0;
	if (kprobe == &task->session->kprobe && !task->dormant && !task->held &&
	    !pi_arch_in_kernel_trace(task))
		pi_arch_enter_kernel_function(task, regs, (unsigned long)kprobe->addr);
	pi_probe_leave(&probe);
	return 0;
}

int pi_window_watch_kernel(struct pi_session *session)
{
	if (!session->kernel_function[0])
		return 0;
	pi_mark_own(on_kernel_function);
	session->kprobe.symbol_name = session->kernel_function;
	session->kprobe.pre_handler = on_kernel_function;
	return register_kprobe(&session->kprobe);
}

void pi_window_unwatch_kernel(struct pi_session *session)
{
	if (session->kernel_function[0])
		unregister_kprobe(&session->kprobe);
}
