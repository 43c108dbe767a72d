/* SPDX-License-Identifier: MIT */
/* The ids that /proc lists now, as arrays of pid_t. Free them with g_array_unref(). */
#ifndef SWTRACE_SYSTEM_PIDS_H
#define SWTRACE_SYSTEM_PIDS_H

#include <glib.h>
#include <sys/types.h>

GArray *pids_of_processes(void);
/* Empty when the process is gone. */
GArray *pids_of_threads(pid_t pid);
/* Appends the processes that one thread has started and not yet waited for. */
void pids_add_children(GArray *pids, pid_t pid, pid_t tid);

#endif
