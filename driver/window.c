// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sched/signal.h>

#include "arch.h"
#include "window.h"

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
