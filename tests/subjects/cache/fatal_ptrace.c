// SPDX-License-Identifier: MIT
/* Preloaded, it kills a tracer in place of the ptrace() call that FATAL_CALL numbers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>

typedef long ptrace_fn(int request, int tid, void *address, void *data);

long ptrace(int request, int tid, void *address, void *data)
{
	static long calls;
	const char *fatal = getenv("FATAL_CALL");

	if (fatal && ++calls == strtol(fatal, NULL, 10))
		raise(SIGKILL);
	return ((ptrace_fn *)dlsym(RTLD_NEXT, "ptrace"))(request, tid, address, data);
}
