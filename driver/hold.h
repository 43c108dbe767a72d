/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes a thread wait for the collector, when the ring fills or its mappings have changed. */
#ifndef PITRACE_HOLD_H
#define PITRACE_HOLD_H

#include "task.h"

/* The thread is to wait, at its next trap, until all that it has recorded has been read. */
void pi_task_await_reader(struct pi_task *task);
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

#endif
