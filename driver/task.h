/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A traced thread. Only the thread itself touches this state, with interrupts off, unless a comment
 * says otherwise. A thread that is off its CPU carries no stepping flag of ours, so it can be let
 * go without running again.
 */
#ifndef PITRACE_TASK_H
#define PITRACE_TASK_H

#include <linux/llist.h>
#include <linux/sched/signal.h>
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

/* A place in the program's stack. */
struct pi_stack_mark {
	unsigned long pointer;
	bool on_signal_stack;
};

struct pi_flood {
	bool in_handler; /* Of a timer's signal. */
	bool skipping; /* That handler runs at full speed. */
	bool waited; /* For the collector, since the last signal. That is no stall. */
	u8 stalls; /* Signals in a row that found no headway. */
	u16 without_kernel, without_handler; /* Signals still to be spared. */
	u32 steps; /* Since the last signal, or since its handler ended. */
	struct pi_stack_mark interrupted;
};

struct pi_entries {
	struct rcu_head rcu;
	u32 count;
	u64 addresses[];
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

	/* See window.c. The collector sets the entries, the stack's end and `step_between_calls`.
	 */
	enum pi_window window;
	bool announced;
	bool step_between_calls;
	struct pi_stack_mark window_stack;
	unsigned long window_stack_end;
	bool has_entries; /* An exec ends that. */
	struct pi_entries __rcu *entries;

	bool in_call; /* See calls.h. */
	long call;
	struct pi_flood flood;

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

static inline struct pi_stack_mark pi_stack_mark(unsigned long stack)
{
	return (struct pi_stack_mark){ stack, on_sig_stack(stack) };
}

/* Whether the running thread's stack has been unwound past a mark. */
static inline bool pi_stack_is_above(struct pi_stack_mark mark, unsigned long stack)
{
	/* A handler's own stack may lie anywhere. */
	if (!!on_sig_stack(stack) != mark.on_signal_stack)
		return mark.on_signal_stack;
	return stack > mark.pointer;
}

static inline bool pi_task_recording(const struct pi_task *task)
{
	return !task->dormant && !task->compat && task->window != PI_WINDOW_CLOSED &&
	       !task->flood.skipping;
}

static inline u8 pi_task_start_flags(const struct pi_task *task)
{
	return (task->dormant ? PITRACE_DORMANT : 0) |
	       (task->window == PI_WINDOW_CLOSED ? PITRACE_OUTSIDE : 0);
}

#endif
