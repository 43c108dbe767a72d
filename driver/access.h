/* SPDX-License-Identifier: GPL-2.0-only */
/* Who may see what. */
#ifndef PITRACE_ACCESS_H
#define PITRACE_ACCESS_H

#include <linux/binfmts.h>
#include <linux/cred.h>

#include "pitrace_abi.h"

/* Whether the caller may see kernel addresses and registers. */
enum pitrace_obstacle pi_access_kernel(void);
/* Whether the caller may trace every task, whatever it executes. */
bool pi_access_everything(void);

/*
 * Finds a live thread of the process that the caller knows as `pid`, if ptrace would let the caller
 * attach to it. The process cannot exec until pi_access_end().
 */
struct task_struct *pi_access_begin(pid_t pid);
void pi_access_end(struct task_struct *thread);

/* Whether `task` has the ids in `tracer`, and no capability beyond it. */
bool pi_access_covers(const struct cred *tracer, struct task_struct *task);
/* Whether a tracer may follow the current task into the program that it has just executed. */
bool pi_access_after_exec(const struct cred *tracer, const struct linux_binprm *binprm);

#endif
