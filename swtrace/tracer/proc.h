/* SPDX-License-Identifier: MIT */
/* What /proc says about a task. */
#ifndef SWTRACE_TRACER_PROC_H
#define SWTRACE_TRACER_PROC_H

#include <sys/types.h>

#include "libnrm/error.h"

/* A number from /proc/TID/status, or `missing`. */
uint64_t proc_status(pid_t tid, const char *key, unsigned int base, uint64_t missing);
/* The thread's name, or NULL. Free it with g_free(). */
char *proc_name(pid_t tid);
bool proc_is_zombie(pid_t tid);
/* An entry of its auxiliary vector, or 0. */
uint64_t proc_auxiliary_value(pid_t tid, uint64_t type);
/* Whether the process has a seccomp filter beyond those that the collector works under. */
bool proc_has_own_seccomp(pid_t tid);
struct nrm_error *proc_explain_refusal(pid_t pid, pid_t tid, int code);

#endif
