// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each part compiles only on a kernel that has some interface. Kbuild tries them all, and defines
 * PI_HAVE_NAME in features.h for those that do. Version numbers would mislead, since vendors
 * backport interfaces.
 */
#include <linux/types.h>

#if defined(PROBE_VM_FLAGS_CLEAR)
#include <linux/mm.h>
void *probe = vm_flags_clear;

#elif defined(PROBE_FILE_USER_PATH)
#include <linux/fs.h>
void *probe = file_user_path;

#elif defined(PROBE_HRTIMER_SETUP)
#include <linux/hrtimer.h>
void *probe = hrtimer_setup;

#elif defined(PROBE_SYSTEM_DFL_WQ)
#include <linux/workqueue.h>
void *probe = &system_dfl_wq;

#elif defined(PROBE_TASK_EXEC_STATE)
#include <linux/sched.h>
#include <linux/sched/exec_state.h>
size_t probe = sizeof(current->exec_state->dumpable);

#elif defined(PROBE_EXIT_EVENT_GROUP_DEAD)
#include <trace/events/sched.h>
size_t probe = sizeof((trace_sched_process_exit(NULL, false), 0));

#elif defined(PROBE_COMMON_FAULT_EVENTS)
#include <trace/events/exceptions.h>

#elif defined(PROBE_RDMSRQ)
#include <linux/sched.h>
#include <asm/msr.h>
static inline void probe(u64 value)
{
	rdmsrq(0, value);
}

#elif defined(PROBE_FPU_IN_THREAD)
#include <linux/sched.h>
size_t probe = sizeof(current->thread.fpu.fpstate);

#else
#error "Kbuild names a feature that has no probe"
#endif
