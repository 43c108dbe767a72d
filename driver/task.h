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

static inline bool pi_task_recording(const struct pi_task *task)
{
	return !task->dormant && !task->compat && task->window != PI_WINDOW_CLOSED;
}

static inline u8 pi_task_start_flags(const struct pi_task *task)
{
	return (task->dormant ? PITRACE_DORMANT : 0) |
	       (task->window == PI_WINDOW_CLOSED ? PITRACE_OUTSIDE : 0);
}

#endif
