/* SPDX-License-Identifier: GPL-2.0-only */
/* Which user instructions of a thread are recorded: with --function, those inside its calls. */
#ifndef PITRACE_WINDOW_H
#define PITRACE_WINDOW_H

#include "hold.h"
#include "record.h"

/* Before each user instruction that is seen: opens the window at a function's entry. */
void pi_window_enter(struct pi_task *task, unsigned long address, unsigned long stack);
/* Whether the stack has been unwound past the call that opened the window. */
bool pi_window_unwound(const struct pi_task *task, unsigned long stack);
void pi_window_close(struct pi_task *task);
/* Free the result with kvfree(), or give it to pi_window_set_entries(). */
struct pi_entries *pi_window_read_entries(const struct pitrace_function *request);
/* Under the session's lock. Returns what PITRACE_SET_FUNCTION does. */
int pi_window_set_entries(struct pi_task *task, struct pi_entries *entries);

static inline bool pi_task_wants_steps(struct pi_task *task)
{
	/* Waiting happens in a trap, so even a thread that runs free takes one step for it. */
	return !task->compat && !task->dormant &&
	       (pi_task_recording(task) ||
		(READ_ONCE(task->step_between_calls) && !task->flood.skipping) ||
		pi_task_must_wait(task));
}

static inline void pi_task_enter_compat(struct pi_task *task)
{
	if (pi_task_recording(task))
		pi_record_gap(task, PITRACE_GAP_COMPAT, 0);
	task->compat = true;
}

#endif
