/* SPDX-License-Identifier: GPL-2.0-only */
/* Today's interfaces on kernels that lack them; see features.c. A shim goes with its last kernel.
 */
#ifndef PITRACE_COMPAT_H
#define PITRACE_COMPAT_H

#include <linux/mm.h>
#include <linux/sched/coredump.h>

#include "features.h"

#ifdef CONFIG_PREEMPT_RT
#error "pitrace does not support PREEMPT_RT; use the fast engine"
#endif

#ifndef PI_HAVE_VM_FLAGS_CLEAR
#define vm_flags_clear(vma, flags) ((vma)->vm_flags &= ~(flags))
#endif

#ifndef PI_HAVE_FILE_USER_PATH
#define file_user_path(file) (&(file)->f_path)
#endif

#ifndef PI_HAVE_HRTIMER_SETUP
#define hrtimer_setup(timer, callback, clock, mode) \
	(hrtimer_init(timer, clock, mode), (timer)->function = (callback))
#endif

#ifndef PI_HAVE_SYSTEM_DFL_WQ
#define system_dfl_wq system_unbound_wq
#endif

/* Whether the current task's own user may trace it. Only the task itself replaces that state. */
#ifdef PI_HAVE_TASK_EXEC_STATE
#include <linux/sched/exec_state.h>
#define pi_is_dumpable() \
	(READ_ONCE(rcu_dereference_raw(current->exec_state)->dumpable) == TASK_DUMPABLE_OWNER)
#else
#define pi_is_dumpable() (get_dumpable(current->mm) == SUID_DUMP_USER)
#endif

#ifdef PI_HAVE_EXIT_EVENT_GROUP_DEAD
#define PI_EXIT_EVENT_PARAMETERS(thread) struct task_struct *thread, bool group_dead
#else
#define PI_EXIT_EVENT_PARAMETERS(thread) struct task_struct *thread
#endif

/* A thread of a process that runs only kernel code, for io_uring or vhost. */
#ifndef PF_USER_WORKER
#define PF_USER_WORKER PF_IO_WORKER
#endif

#ifndef TIF_NEED_RESCHED_LAZY
#define TIF_NEED_RESCHED_LAZY TIF_NEED_RESCHED
#endif

#ifndef PI_HAVE_RDMSRQ
#define rdmsrq rdmsrl
#endif

/* x86_task_fpu() says the same, but a debugging option makes it a function that is not exported. */
#ifdef PI_HAVE_FPU_IN_THREAD
#define pi_x86_fpu(task) (&(task)->thread.fpu)
#else
#define pi_x86_fpu(task) ((struct fpu *)((task) + 1))
#endif

#if defined(CONFIG_PPC64) && !defined(CONFIG_HAVE_FUNCTION_ARG_ACCESS_API)
#define regs_get_kernel_argument(regs, index) ((regs)->gpr[3 + (index)])
#endif

#endif
