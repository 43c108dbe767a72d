/* SPDX-License-Identifier: GPL-2.0-only */
/* The life of a traced thread: adding, switching and letting go. */
#ifndef PITRACE_TASKS_H
#define PITRACE_TASKS_H

#include "task.h"

/* The traced thread that this CPU runs or is switching to, or NULL. */
DECLARE_PER_CPU(struct pi_task *, pi_running);

/* Returns 1, or 0 when there was nothing to add. Does not sleep. */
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

#endif
