// SPDX-License-Identifier: MIT
/*
 * Preloaded, it kills the tracer in place of the ptrace() call that FATAL_CALL numbers, or the
 * collector, its parent, before the one that ORPHANING_CALL does.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef long ptrace_fn(int request, int tid, void *address, void *data);

long ptrace(int request, int tid, void *address, void *data)
{
	static long calls;
	static ptrace_fn *next;
	const char *fatal = getenv("FATAL_CALL"), *orphaning = getenv("ORPHANING_CALL");

	/* Only once: a thread that is killed may hold the loader's lock. */
	if (!next)
		next = (ptrace_fn *)dlsym(RTLD_NEXT, "ptrace");
	calls++;
	if (fatal && calls == strtol(fatal, NULL, 10))
		raise(SIGKILL);
	if (orphaning && calls == strtol(orphaning, NULL, 10))
		kill(getppid(), SIGKILL);
	return next(request, tid, address, data);
}
