// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "swtrace/monitor/pause.h"

void pause_restart_call(pid_t tid)
{
	struct user_regs_struct registers;

	if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) || (long)registers.orig_rax < 0 ||
	    registers.orig_rax == SYS_close || (long)registers.rax != -EINTR)
		return;
	registers.rax = -KERNEL_ERESTARTNOHAND;
	ptrace(PTRACE_SETREGS, tid, NULL, &registers);
}
