// SPDX-License-Identifier: GPL-2.0-only
/* Where x86-64 enters the driver: debug traps, returns to user mode, faults and interrupts. */
#include <linux/interrupt.h>
#include <linux/kdebug.h>
#include <linux/user-return-notifier.h>

#include <asm/debugreg.h>
#include <asm/trace/irq_vectors.h>
#include <asm/trapnr.h>
#include <trace/events/irq.h>

#include "x86.h"

#ifdef PI_HAVE_COMMON_FAULT_EVENTS
#include <trace/events/exceptions.h>
#else
#include <asm/trace/exceptions.h>
#endif

#ifndef CONFIG_USER_RETURN_NOTIFIER
#error "pitrace needs CONFIG_USER_RETURN_NOTIFIER, which CONFIG_KVM selects"
#endif

struct cpu_watch {
	struct user_return_notifier notifier;
	bool registered;
};

static DEFINE_PER_CPU(struct cpu_watch, cpu_watch);

static void on_user_return(struct user_return_notifier *notifier)
{
	struct pi_probe probe;

	if (!pi_probe_enter(&probe))
		return;
	pi_user_return(&probe, task_pt_regs(current));
	pi_probe_leave(&probe);
}

void pi_arch_watch_cpu(bool watch)
{
	struct cpu_watch *cpu = this_cpu_ptr(&cpu_watch);

	if (watch == cpu->registered)
		return;
	cpu->registered = watch;
	cpu->notifier.on_user_return = on_user_return;
	if (watch)
		user_return_notifier_register(&cpu->notifier);
	else
		user_return_notifier_unregister(&cpu->notifier);
}

static bool claim_step(struct pt_regs *regs)
{
	struct pi_task *task = this_cpu_read(pi_running);
	bool ours;

	if (!user_mode(regs)) {
		if (task)
			pi_kernel_trap(task, regs);
		else
			regs->flags &= ~X86_EFLAGS_TF;
		return true;
	}
	if (!task)
		return false;
	task->busy = true;
	ours = pi_user_trap(task, regs);
	task->busy = false;
	return ours;
}

static int on_debug_trap(struct die_args *trap)
{
	unsigned long *dr6 = (unsigned long *)trap->err;

	if (!(*dr6 & DR_STEP) || !claim_step(trap->regs))
		return NOTIFY_DONE;
	*dr6 &= ~DR_STEP;
	if (!user_mode(trap->regs))
		return NOTIFY_STOP;
	/* The same trap may report a debugger's watchpoint, or a bus lock for the kernel to punish.
	 */
	current->thread.virtual_dr6 &= ~DR_STEP;
	if (!(current->thread.virtual_dr6 & DR_TRAP_BITS) && !(*dr6 & DR_BUS_LOCK))
		return NOTIFY_STOP;
	pi_task_end_hold(this_cpu_read(pi_running));
	return NOTIFY_DONE;
}

static int on_exception(struct notifier_block *block, unsigned long kind, void *data)
{
	struct die_args *trap = data;
	struct pi_probe probe;

	if (kind == DIE_DEBUG)
		return on_debug_trap(trap);
	/* A uprobe saves the flags, and would take our trap flag for the program's. */
	if (kind == DIE_INT3 && user_mode(trap->regs) && pi_probe_enter(&probe)) {
		pi_arch_leave_user(probe.task, false);
		pi_probe_leave(&probe);
	}
	return NOTIFY_DONE;
}

/* Registered after the hardware breakpoints' own, so it runs after that and before the uprobes'. */
static struct notifier_block exception_notifier = {
	.notifier_call = on_exception,
	.priority = INT_MAX,
};

static void on_user_fault(void *unused, unsigned long address, struct pt_regs *regs,
			  unsigned long code)
{
	struct pi_probe probe;
	struct pi_task *task = pi_probe_enter(&probe);

	if (!task)
		return;
	pi_arch_leave_user(task, false);
	if ((task->session->flags & PITRACE_KERNEL) && pi_task_recording(task))
		pi_record(task, PITRACE_FAULT, PITRACE_IN_KERNEL, X86_TRAP_PF, address);
	pi_probe_step_kernel(&probe);
	pi_probe_leave(&probe);
}

static void on_kernel_fault(void *unused, unsigned long address, struct pt_regs *regs,
			    unsigned long code)
{
	struct pi_probe probe;

	if (!pi_probe_enter(&probe))
		return;
	pi_kernel_fault(&probe, address, regs);
	pi_probe_leave(&probe);
}

static __always_inline void interrupt(int vector, bool tick)
{
	struct pi_probe probe;

	if (!pi_probe_enter(&probe))
		return;
	pi_kernel_interrupt(&probe, vector, tick);
	pi_probe_leave(&probe);
}

static void on_tick(void *unused, int vector)
{
	interrupt(vector, true);
}

static void on_vector(void *unused, int vector)
{
	interrupt(vector, false);
}

/* The tracepoint comes after the vector has been turned into Linux's number for the line. */
static void on_device(void *unused, int irq, struct irqaction *action)
{
	interrupt(irq, false);
}

static struct pi_hook hooks[] = {
	{ PI_HOOK(page_fault_user, on_user_fault) },
	{ PI_HOOK(page_fault_kernel, on_kernel_fault) },
	{ PI_HOOK(local_timer_entry, on_tick), .optional = true },
	{ PI_HOOK(reschedule_entry, on_vector), .optional = true },
	{ PI_HOOK(call_function_entry, on_vector), .optional = true },
	{ PI_HOOK(call_function_single_entry, on_vector), .optional = true },
	{ PI_HOOK(irq_handler_entry, on_device), .optional = true },
	{},
};

int pi_arch_install(void)
{
	int error = pi_vectors_init();

	if (error)
		return error;
	pi_mark_own(on_user_return);
	error = register_die_notifier(&exception_notifier) ?: pi_hooks_install(hooks);
	if (error)
		pi_arch_remove();
	return error;
}

/* No thread is traced by now. */
void pi_arch_remove(void)
{
	pi_hooks_remove(hooks);
	unregister_die_notifier(&exception_notifier);
	pi_vectors_exit();
}

void pi_arch_unload(void)
{
}
