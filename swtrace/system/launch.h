/* SPDX-License-Identifier: MIT */
/*
 * Starts a command as our child and holds it before its exec, so that an observer can be ready
 * first. The child keeps the streams, limits, signal mask and dispositions that we have when it is
 * prepared. It exits without running the command if we die before releasing it.
 */
#ifndef SWTRACE_SYSTEM_LAUNCH_H
#define SWTRACE_SYSTEM_LAUNCH_H

#include <sys/types.h>

#include "libnrm/error.h"

struct launch {
	pid_t pid;
	int link;
	const char *name;
	bool gains_privileges; /* Its file is setuid, setgid or has capabilities. */
	/*
	 * May be set. Unless the child has a tracer, or would lose privileges by one, it is stopped
	 * under ptrace at the end of its exec for this call, and then let go.
	 */
	void (*at_exec)(pid_t pid);
};

/* Finds a program as the shell would. Free *ret with g_free(). */
NRM_MUST_CHECK struct nrm_error *launch_find(const char *name, char **ret);
/* Borrows `argv`. `setting` is NULL, or NAME=VALUE for the command's environment. */
NRM_MUST_CHECK struct nrm_error *launch_prepare(char *const *argv, const char *setting,
						struct launch *ret);
/* Lets a process that is not its ancestor trace it under Yama. */
void launch_allow_tracer(struct launch *launch, pid_t tracer);
/* Returns once the exec has happened; the caller then waits for launch->pid. */
NRM_MUST_CHECK struct nrm_error *launch_release(struct launch *launch);
/* Instead of launch_release(), or after it has failed: ends and reaps the child. */
void launch_cancel(struct launch *launch);

#endif
