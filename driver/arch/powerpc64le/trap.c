// SPDX-License-Identifier: GPL-2.0-only
/* Where ppc64le enters the driver: trace interrupts, the end of system calls, and page faults. */
#include <linux/kdebug.h>
#include <linux/perf_event.h>

#include <trace/events/rseq.h>
#include <trace/events/syscalls.h>

#include "power.h"

static DEFINE_PER_CPU(struct perf_event *, fault_counter);

void pi_arch_watch_cpu(bool watch)
{
}

static int on_exception(struct notifier_block *block, unsigned long kind, void *data)
{
	struct pt_regs *regs = ((struct die_args *)data)->regs;
	struct pi_task *task = this_cpu_read(pi_running);
	bool ours;

	if (kind != DIE_SSTEP || !task)
		return NOTIFY_DONE;
	if (!user_mode(regs)) {
		pi_kernel_trap(task, regs);
		return NOTIFY_STOP;
	}
	task->busy = true;
	ours = pi_user_trap(task, regs);
	task->busy = false;
	return ours ? NOTIFY_STOP : NOTIFY_DONE;
}

/* After the hardware breakpoints' and the uprobes', which step an instruction of their own. */
static struct notifier_block exception_notifier = {
	.notifier_call = on_exception,
};

static void on_sys_exit(void *unused, struct pt_regs *regs, long result)
{
	struct pi_probe probe;

	if (!pi_probe_enter(&probe))
		return;
	pi_user_syscall_exit(probe.task, regs);
	pi_probe_leave(&probe);
}

static void on_sequence_abort(void *unused, unsigned long address, unsigned long start,
			      unsigned long length, unsigned long abort)
{
	struct pi_probe probe;

	if (!pi_probe_enter(&probe))
		return;
	if (!probe.task->arch.entering_handler)
		pi_user_redirect(probe.task, abort);
	pi_probe_leave(&probe);
}

/* Page faults have no tracepoint here, but they have a software counter. */
static void on_fault(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	struct pi_probe probe;

	if (!pi_probe_enter(&probe))
		return;
	pi_kernel_fault(&probe, data->addr, regs);
	pi_probe_leave(&probe);
}

/* The faults on a CPU that has no counter, such as one that comes later, are not stepped. */
static void count_faults(void)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.sample_period = 1,
		.pinned = true,
	};
	int cpu;

	pi_mark_own(on_fault);
	for_each_online_cpu(cpu)
		per_cpu(fault_counter, cpu) =
			perf_event_create_kernel_counter(&attributes, cpu, NULL, on_fault, NULL);
}

static struct pi_hook hooks[] = {
	{ PI_HOOK(sys_exit, on_sys_exit) },
	{ PI_HOOK(rseq_ip_fixup, on_sequence_abort), .optional = true },
	{},
};

int pi_arch_install(void)
{
	int error = pi_unshare_prepare() ?: register_die_notifier(&exception_notifier);

	if (error)
		return error;
	error = pi_hooks_install(hooks);
	if (error)
		unregister_die_notifier(&exception_notifier);
	else
		count_faults();
	return error;
}

void pi_arch_remove(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		if (!IS_ERR_OR_NULL(per_cpu(fault_counter, cpu)))
			perf_event_release_kernel(per_cpu(fault_counter, cpu));
		per_cpu(fault_counter, cpu) = NULL;
	}
	pi_hooks_remove(hooks);
	unregister_die_notifier(&exception_notifier);
}
