/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeps a program going whose timer is faster than its signals can be stepped. When signal after
 * signal finds that the program itself has hardly run, the kernel's part of the next ones runs at
 * full speed; if that is not enough, so do their handlers. Each leaves a gap.
 */
#ifndef PITRACE_FLOOD_H
#define PITRACE_FLOOD_H

#include <linux/signal_types.h>

#include "task.h"

/* A signal is about to reach its handler. */
void pi_flood_signal(struct pi_task *task, int signal, const struct kernel_siginfo *info);
void pi_flood_system_call(struct pi_task *task);
/* Before each user instruction that is seen. */
void pi_flood_observe(struct pi_task *task, unsigned long stack);

static inline bool pi_flood_spares_kernel(const struct pi_task *task)
{
	return task->flood.in_handler && task->flood.without_kernel;
}

#endif
