// SPDX-License-Identifier: MIT
/* The least that a stepping tracer does: `step_loop N COMMAND...` steps N instructions. */
#include "hard.h"

#include <sys/ptrace.h>
#include <sys/user.h>

int main(int argc, char **argv)
{
	struct user_regs_struct registers;
	pid_t child;

	REQUIRE(argc > 2);
	child = fork();
	if (!child) {
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		execvp(argv[2], argv + 2);
		_exit(127);
	}
	for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
		REQUIRE(WIFSTOPPED(wait_status(child)));
		ptrace(PTRACE_GETREGS, child, NULL, &registers);
		ptrace(PTRACE_SINGLESTEP, child, NULL, NULL);
	}
	REQUIRE(WIFSTOPPED(wait_status(child)));
	ptrace(PTRACE_DETACH, child, NULL, NULL);
	return wait_status(child) != 0;
}
