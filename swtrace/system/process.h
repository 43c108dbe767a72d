/* SPDX-License-Identifier: MIT */
/* Facts about processes that decide whether and how they can be traced. */
#ifndef SWTRACE_SYSTEM_PROCESS_H
#define SWTRACE_SYSTEM_PROCESS_H

#include <glib.h>
#include <sys/types.h>

#include "libnrm/error.h"

/* Unlike a pid alone, it never comes to mean another process. */
struct process_id {
	pid_t pid;
	uint64_t birth;
};

/* A thread's id stands for its process. */
NRM_MUST_CHECK struct nrm_error *process_find(pid_t pid, struct process_id *ret);
bool process_lives(const struct process_id *process);
/* True for the process itself too. */
bool process_descends_from(pid_t pid, pid_t ancestor);
/* Appends the pids in a text, which commas or white space separate. */
NRM_MUST_CHECK struct nrm_error *process_parse_pids(const char *text, GArray *pids);
/* Free these three with g_free(). */
char *process_command_line(pid_t pid);
/* NULL when the thread is gone. */
char *process_thread_name(pid_t pid, pid_t tid);
/* Where the strings of its argv start and end, as two decimal addresses; or NULL. */
char *process_argument_range(pid_t pid);

/* Whether we have CAP_SYS_PTRACE. */
bool process_may_trace_any(void);
/* Consumes an engine's error; where that was a refusal, names the setting or capability. */
NRM_RETURNS_ERROR struct nrm_error *process_explain_refusal(pid_t pid, struct nrm_error *error);
/* Why Yama keeps us from attaching to our own user's processes, with the remedy; or NULL. */
const char *process_yama_obstacle(void);

#endif
