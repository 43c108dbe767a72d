// SPDX-License-Identifier: GPL-2.0-only
#include "kernel_function.h"
#include "probes.h"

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

int pi_kernel_function_watch(struct pi_session *session)
{
	if (!session->kernel_function[0])
		return 0;
	pi_mark_own(on_kernel_function);
	session->kprobe.symbol_name = session->kernel_function;
	session->kprobe.pre_handler = on_kernel_function;
	return register_kprobe(&session->kprobe);
}

void pi_kernel_function_unwatch(struct pi_session *session)
{
	if (session->kernel_function[0])
		unregister_kprobe(&session->kprobe);
}
