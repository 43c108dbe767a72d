/* SPDX-License-Identifier: GPL-2.0-only */
/* The frame of every function that the kernel calls on behalf of a traced thread. */
#ifndef PITRACE_PROBES_H
#define PITRACE_PROBES_H

#include "arch.h"
#include "hooks.h"
#include "tasks.h"

struct pi_probe {
	struct pi_task *task;
	bool stepped; /* The probe's caller was being stepped. */
	bool step; /* It is to be stepped afterwards. */
	unsigned long flags;
};

/* The probes are installed only while there are sessions, so an idle driver costs nothing. */
extern struct pi_probe_set pi_trace_probes;

/* Suspends stepping and interrupts. NULL, with nothing to undo, if no traced thread is running. */
static __always_inline struct pi_task *pi_probe_enter_from_trap(struct pi_probe *probe)
{
	struct pi_task *task = this_cpu_read(pi_running);

	if (likely(!task))
		return NULL;
	probe->step = probe->stepped = pi_arch_pause();
	local_irq_save(probe->flags);
	probe->task = task = this_cpu_read(pi_running);
	if (!task || task->busy || task->thread != current) {
		local_irq_restore(probe->flags);
		if (probe->stepped)
			pi_arch_resume();
		return NULL;
	}
	task->busy = true;
	return task;
}

/* The same, and NULL too in anything like an NMI, such as the debug trap. */
static __always_inline struct pi_task *pi_probe_enter(struct pi_probe *probe)
{
	return in_nmi() ? NULL : pi_probe_enter_from_trap(probe);
}

/* Must be called by the function that the kernel called, whose return address it uses. */
static __always_inline void pi_probe_leave(struct pi_probe *probe)
{
	bool step = probe->step && pi_arch_in_kernel_trace(probe->task);

	if (step)
		pi_arch_hide_until(&probe->task->arch, _RET_IP_);
	probe->task->busy = false;
	local_irq_restore(probe->flags);
	if (step)
		pi_arch_resume();
}

/* Has the rest of this stay in the kernel stepped, if the session wants that. */
void pi_probe_step_kernel(struct pi_probe *probe);

#endif
