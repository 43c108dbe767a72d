// SPDX-License-Identifier: GPL-2.0-only
/* What happens to a traced thread on any architecture: calls, signals, fork, exec, exit, switch. */
#include <linux/mman.h>
#include <linux/sched/signal.h>
#include <linux/unistd.h>

#include <asm/syscall.h>
#include <trace/events/sched.h>
#include <trace/events/signal.h>
#include <trace/events/syscalls.h>

#include "access.h"
#include "calls.h"
#include "compat.h"
#include "flood.h"
#include "probes.h"
#include "record.h"

void pi_probe_step_kernel(struct pi_probe *probe)
{
	struct pi_task *task = probe->task;

	if (probe->stepped || !(task->session->flags & PITRACE_KERNEL) || !pi_task_recording(task))
		return;
	if (pi_flood_spares_kernel(task))
		pi_record_gap(task, PITRACE_GAP_FLOOD_KERNEL, 0);
	else
		probe->step = pi_arch_start_kernel(task);
}

/* Other changes show in the size of the address space. */
static bool may_replace_code(struct pt_regs *regs, long number)
{
	unsigned long arguments[6];

	switch (number) {
	case __NR_mmap:
	case __NR_mprotect:
	case __NR_pkey_mprotect:
		syscall_get_arguments(current, regs, arguments);
		return arguments[2] & PROT_EXEC;
	default:
		return false;
	}
}

static void on_sys_enter(void *unused, struct pt_regs *regs, long number)
{
	struct pi_probe probe;
	struct pi_task *task = pi_probe_enter(&probe);

	if (!task)
		return;
	pi_arch_leave_user(task, true);
	pi_flood_system_call(task);
	if (may_replace_code(regs, number) || (number == __NR_mremap && pi_task_recording(task)))
		task->maps_changed = true;
	pi_probe_step_kernel(&probe);
	pi_probe_leave(&probe);
}

/* The one that ends a group of threads comes with no details. */
static void record_signal(struct pi_task *task, enum pitrace_kind kind, int signal,
			  const struct kernel_siginfo *info)
{
	int code = signal == SIGKILL ? SI_KERNEL : info->si_code;
	bool fault = code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
				  signal == SIGFPE);
	u64 address = fault ? (unsigned long)info->si_addr : 0;

	pi_record_data(task, kind, 0, signal, instruction_pointer(task_pt_regs(current)), code,
		       &address, fault ? sizeof(address) : 0);
}

static void on_signal(void *unused, int signal, struct kernel_siginfo *info,
		      struct k_sigaction *action)
{
	bool handled = signal != SIGKILL && action->sa.sa_handler != SIG_DFL &&
		       action->sa.sa_handler != SIG_IGN;
	struct pi_probe probe;
	struct pi_task *task = pi_probe_enter(&probe);

	if (!task)
		return;
	pi_arch_leave_user(task, false);
	if (handled) {
		pi_call_interrupt(task, action);
		pi_flood_signal(task, signal, info);
		/* It may be under way, since the return from the last handler. */
		if (task->flood.skipping || pi_flood_spares_kernel(task))
			pi_arch_stop_kernel(task, PITRACE_GAP_FLOOD_KERNEL);
	}
	pi_arch_signal(task, handled);
	if (pi_task_recording(task))
		record_signal(task, handled ? PITRACE_SIGNAL : PITRACE_UNHANDLED_SIGNAL, signal,
			      info);
	if (handled)
		pi_probe_step_kernel(&probe);
	pi_probe_leave(&probe);
}

static void on_fork(void *unused, struct task_struct *parent, struct task_struct *child)
{
	struct pi_probe probe;
	struct pi_task *task = pi_probe_enter(&probe);

	if (!task)
		return;
	if (!(child->flags & (PF_KTHREAD | PF_USER_WORKER)) &&
	    pi_task_add(task->session, child, task, task->dormant) == -ENOMEM)
		pi_record_gap(task, PITRACE_GAP_NO_MEMORY, 0);
	pi_probe_leave(&probe);
}

static void on_exec(void *unused, struct task_struct *thread, pid_t old_tid,
		    struct linux_binprm *binprm)
{
	struct pi_probe probe;
	struct pi_task *task = pi_probe_enter(&probe);
	struct pi_session *session;

	if (!task)
		return;
	session = task->session;
	task->dormant = false;
	task->announced = false;
	task->maps_changed = true;
	task->in_call = false;
	task->flood = (struct pi_flood){};
	WRITE_ONCE(task->has_entries, false);
	if (task->window == PI_WINDOW_OPEN)
		task->window = PI_WINDOW_NONE;
	pi_record_data(task, PITRACE_EXEC, pi_task_start_flags(task),
		       task_pid_nr_ns(thread, session->pids), 0, 0, binprm->filename,
		       strnlen(binprm->filename, PATH_MAX));
	pi_record_name(task);
	if (!session->traces_everything && !pi_access_after_exec(session->tracer, binprm)) {
		pi_arch_stop_kernel(task, PITRACE_GAP_PRIVILEGED_EXEC);
		pi_record_gap(task, PITRACE_GAP_PRIVILEGED_EXEC, 0);
		pi_task_release_self(task, PITRACE_DETACHED, 0);
	}
	pi_probe_leave(&probe);
}

static void on_exit(void *unused, PI_EXIT_EVENT_PARAMETERS(thread))
{
	struct pi_probe probe;
	struct pi_task *task = pi_probe_enter(&probe);

	if (!task)
		return;
	pi_arch_leave_user(task, false);
	pi_arch_stop_kernel(task, PITRACE_GAP_EXIT);
	pi_task_release_self(task, PITRACE_EXIT, thread->exit_code);
	pi_probe_leave(&probe);
}

/* Waiting for the collector is no part of the program's behaviour. */
static void record_switch(struct pi_task *task, enum pitrace_kind kind)
{
	bool in_kernel = pi_arch_in_kernel_trace(task);

	if (in_kernel || (pi_task_recording(task) && !task->held))
		pi_record(task, kind, in_kernel ? PITRACE_IN_KERNEL : 0, smp_processor_id(), 0);
}

/* Interrupts are off, and the run queue is locked. */
static void on_switch(void *unused, bool preempt, struct task_struct *previous,
		      struct task_struct *next, unsigned int previous_state)
{
	struct pi_task *task = this_cpu_read(pi_running);

	if (task) {
		bool stepped = pi_arch_pause();
		bool pinned;

		this_cpu_write(pi_running, NULL);
		pi_arch_leave_user(task, false);
		record_switch(task, PITRACE_SWITCH_OUT);
		pinned = pi_arch_switch_out(task, stepped,
					    preempt || previous_state == TASK_RUNNING);
		pi_task_switch_out(task, pinned);
	}
	task = pi_task_switch_in(next);
	pi_arch_watch_cpu(task);
	if (!task)
		return;
	record_switch(task, PITRACE_SWITCH_IN);
	this_cpu_write(pi_running, task);
	if (pi_arch_switch_in(task))
		pi_arch_resume();
}

static struct pi_hook hooks[] = {
	{ PI_HOOK(sched_switch, on_switch) },
	{ PI_HOOK(sched_process_fork, on_fork) },
	{ PI_HOOK(sched_process_exec, on_exec) },
	{ PI_HOOK(sched_process_exit, on_exit) },
	{ PI_HOOK(signal_deliver, on_signal) },
	{ PI_HOOK(sys_enter, on_sys_enter) },
	{},
};

struct pi_probe_set pi_trace_probes = { hooks, pi_arch_install, pi_arch_remove };
