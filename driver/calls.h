/* SPDX-License-Identifier: GPL-2.0-only */
/* Records the running thread's system calls, with the results that the program gets to see. */
#ifndef PITRACE_CALLS_H
#define PITRACE_CALLS_H

#include <linux/signal_types.h>

#include "task.h"

void pi_call_begin(struct pi_task *task);
/* On the way back to the program, unless the call is to be made again. */
void pi_call_end(struct pi_task *task);
/* Before a handler's frame takes the place of the registers. */
void pi_call_interrupt(struct pi_task *task, const struct k_sigaction *action);

#endif
