/* SPDX-License-Identifier: GPL-2.0-only */
/* What each architecture provides, besides its arch_task.h. */
#ifndef PITRACE_ARCH_H
#define PITRACE_ARCH_H

#include "task.h"

enum pitrace_obstacle pi_arch_kernel_obstacle(void);
/* Around the time in which there are sessions. */
int pi_arch_install(void);
void pi_arch_remove(void);
void pi_arch_unload(void);
/* Called when pi_running changes: whether this CPU's returns to user mode matter. */
void pi_arch_watch_cpu(bool watch);
/*
 * Takes our stepping flag out of the saved user state, before the kernel copies or shows that.
 * Writes PITRACE_SYSCALL if that is how the thread came in.
 */
void pi_arch_leave_user(struct pi_task *task, bool at_syscall);
/* After pi_arch_leave_user(): a signal is being delivered, perhaps to a handler. */
void pi_arch_signal(struct pi_task *task, bool handled);
/* Kernel stepping is to start when the calling probe returns. False if it cannot. */
bool pi_arch_start_kernel(struct pi_task *task);
void pi_arch_stop_kernel(struct pi_task *task, enum pitrace_gap reason);
bool pi_arch_in_kernel_trace(const struct pi_task *task);
/* `stepped`: the caller of the probe was being stepped. Returns whether the task is pinned. */
bool pi_arch_switch_out(struct pi_task *task, bool stepped, bool preempted);
/* Returns whether stepping is to resume when the calling probe returns. */
bool pi_arch_switch_in(struct pi_task *task);
void pi_arch_fork(struct pi_task *child, const struct pi_task *parent);
/* From a kprobe: steps the function at `address` until it returns. */
void pi_arch_enter_kernel_function(struct pi_task *task, struct pt_regs *regs,
				   unsigned long address);
/* Makes the thread enter the kernel at each of its entries; false if it cannot. Both may sleep. */
bool pi_arch_set_breakpoints(struct pi_task *task, const struct pi_entries *entries);
void pi_arch_clear_breakpoints(struct pi_task *task);

#endif
