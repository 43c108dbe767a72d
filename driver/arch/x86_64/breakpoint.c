// SPDX-License-Identifier: GPL-2.0-only
/* Hardware breakpoints catch a function's entry without changing the program's code. */
#include <linux/hw_breakpoint.h>

#include "x86.h"

/* The trap is all that is needed: the window opens on the way back to user mode. */
static void on_breakpoint(struct perf_event *event, struct perf_sample_data *data,
			  struct pt_regs *regs)
{
}

void pi_arch_clear_breakpoints(struct pi_task *task)
{
	unsigned int i;

	for (i = 0; i < PI_BREAKPOINTS; i++) {
		unregister_hw_breakpoint(task->arch.breakpoints[i]);
		task->arch.breakpoints[i] = NULL;
	}
}

bool pi_arch_set_breakpoints(struct pi_task *task, const struct pi_entries *entries)
{
	u32 i;

	pi_arch_clear_breakpoints(task);
	if (entries->count > PI_BREAKPOINTS)
		return false;
	for (i = 0; i < entries->count; i++) {
		struct perf_event_attr attributes;
		struct perf_event *event;

		hw_breakpoint_init(&attributes);
		attributes.bp_addr = entries->addresses[i];
		attributes.bp_len = sizeof(long);
		attributes.bp_type = HW_BREAKPOINT_X;
		attributes.exclude_kernel = true;
		event = register_user_hw_breakpoint(&attributes, on_breakpoint, NULL, task->thread);
		if (IS_ERR(event)) {
			pi_arch_clear_breakpoints(task);
			return PTR_ERR(event) == -ESRCH;
		}
		task->arch.breakpoints[i] = event;
	}
	return true;
}
