/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A traced thread. Only the thread itself touches this state, with interrupts off, unless a comment
 * says otherwise. A thread that is off its CPU carries no stepping flag of ours, so it can be let
 * go without running again.
 */
#ifndef PITRACE_TASK_H
#define PITRACE_TASK_H

#include <linux/llist.h>
#include <linux/sched.h>
#include <linux/sched/task_stack.h>

#include "arch_task.h"
#include "session.h"

enum pi_task_state {
	PI_OFF_CPU,
	PI_ON_CPU,
	PI_PINNED, /* Off its CPU, but a frame on its kernel stack will resume stepping. */
	PI_RELEASED,
};

enum pi_window {
	PI_WINDOW_NONE, /* Everything is recorded. */
	PI_WINDOW_OPEN,
	PI_WINDOW_CLOSED,
};

struct pi_task {
	struct task_struct *thread;
	struct pi_session *session;
	u32 id;
	pid_t pid;
	atomic_t state; /* enum pi_task_state */
	bool detaching; /* Anyone may set it. */
	bool dormant; /* Until its next exec. */
	bool compat; /* It runs 32-bit code, which is not stepped. */
	bool busy; /* The driver's own code is running. */
	char name[TASK_COMM_LEN];

	/* Waiting for the collector. */
	bool held; /* Read by those who wake it. */
	bool maps_changed;
	u64 awaited_position;
	unsigned long mapped_pages, code_pages;

	/* See window.c. The collector sets the entries and `step_between_calls`. */
	enum pi_window window;
	bool announced;
	bool window_on_signal_stack;
	bool step_between_calls;
	unsigned long window_stack;
	u32 entry_count;
	unsigned long entries[PITRACE_MAX_FUNCTION_ENTRIES];

	/* See record.c. */
	bool losing;
	u64 lost_instructions;
	u32 steps;
	u64 registers[PI_ARCH_REGISTERS];

	struct pi_arch_task arch;
	struct hlist_node table_link;
	struct list_head session_link;
	struct llist_node released_link;
	struct rcu_head rcu;
};

/* The traced thread that this CPU runs or is switching to, or NULL. */
DECLARE_PER_CPU(struct pi_task *, pi_running);

static inline bool pi_task_recording(const struct pi_task *task)
{
	return !task->dormant && !task->compat && task->window != PI_WINDOW_CLOSED;
}

static inline u8 pi_task_start_flags(const struct pi_task *task)
{
	return (task->dormant ? PITRACE_DORMANT : 0) |
	       (task->window == PI_WINDOW_CLOSED ? PITRACE_OUTSIDE : 0);
}

/* task.c. Returns 1, or 0 when there was nothing to add. Does not sleep. */
int pi_task_add(struct pi_session *session, struct task_struct *thread, struct pi_task *parent,
		bool dormant);
unsigned int pi_task_count(void);
/* Returns once the threads that were added are being watched. */
void pi_tasks_arm(struct pi_session *session);
/* Asks the threads of a process, or all for 0, to let go. */
void pi_tasks_detach(struct pi_session *session, pid_t pid);
/* Waits until released threads are freed. */
void pi_tasks_flush(void);

/* At a context switch. The first returns NULL for a thread that is not traced. */
struct pi_task *pi_task_switch_in(struct task_struct *thread);
void pi_task_switch_out(struct pi_task *task, bool pinned);
/* The running thread lets go, with a last record of this kind. */
void pi_task_release_self(struct pi_task *task, enum pitrace_kind kind, u64 number);

/* On the way to user mode: asks the collector to read the mappings when they have changed. */
void pi_task_check_maps(struct pi_task *task);
bool pi_task_must_wait(struct pi_task *task);
/*
 * Only in a trap from user mode, with interrupts off: if it must wait, the thread sleeps in the
 * schedule() on its way back. It holds no lock there, and signals wake it.
 */
void pi_task_hold(struct pi_task *task);
/* On the way to user mode. */
void pi_task_end_hold(struct pi_task *task);
void pi_tasks_wake(struct pi_session *session);

/* record.c. What finds the ring full is counted, and reported before the next record. */
void pi_record_data(struct pi_task *task, enum pitrace_kind kind, u8 flags, u64 first, u64 second,
		    u64 third, const void *data, size_t size);
void pi_record_step(struct pi_task *task, u8 flags, unsigned long address, const u8 *code,
		    unsigned int code_bytes, const u64 registers[PI_ARCH_REGISTERS]);
void pi_record_name(struct pi_task *task);

static inline void pi_record(struct pi_task *task, enum pitrace_kind kind, u8 flags, u64 first,
			     u64 second)
{
	pi_record_data(task, kind, flags, first, second, 0, NULL, 0);
}

static inline void pi_record_gap(struct pi_task *task, enum pitrace_gap reason, u8 flags)
{
	pi_record(task, PITRACE_GAP, flags, reason, 0);
}

static inline bool pi_task_wants_steps(struct pi_task *task)
{
	/* Waiting happens in a trap, so even a thread that runs free takes one step for it. */
	return !task->compat && !task->dormant &&
	       (pi_task_recording(task) || READ_ONCE(task->step_between_calls) ||
		pi_task_must_wait(task));
}

static inline void pi_task_enter_compat(struct pi_task *task)
{
	if (pi_task_recording(task))
		pi_record_gap(task, PITRACE_GAP_COMPAT, 0);
	task->compat = true;
}

/* window.c. Before each user instruction that is seen: opens the window at a function's entry. */
void pi_window_enter(struct pi_task *task, unsigned long address, unsigned long stack);
/* Whether the stack has been unwound past the call that opened the window. */
bool pi_window_unwound(const struct pi_task *task, unsigned long stack);
void pi_window_close(struct pi_task *task);
int pi_window_set_function(struct pi_task *task, const struct pitrace_function *request);
int pi_window_watch_kernel(struct pi_session *session);
void pi_window_unwatch_kernel(struct pi_session *session);

/* What each architecture provides, besides arch_task.h. */
bool pi_arch_can_step_kernel(void);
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
bool pi_arch_set_breakpoints(struct pi_task *task);
void pi_arch_clear_breakpoints(struct pi_task *task);

#endif
