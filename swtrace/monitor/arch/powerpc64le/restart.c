// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "swtrace/monitor/pause.h"

#define TRAP_MASK 0xfff0
#define TRAP_SC 0xc00
#define TRAP_SCV 0x3000
#define CR0_SUMMARY_OVERFLOW 0x10000000

void pause_restart_call(pid_t tid)
{
	struct pt_regs registers;
	long sign;

	if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) || registers.gpr[0] == SYS_close)
		return;
	/* sc flags an error and returns its number; scv returns the number negated. */
	if ((registers.trap & TRAP_MASK) == TRAP_SC && (registers.ccr & CR0_SUMMARY_OVERFLOW))
		sign = 1;
	else if ((registers.trap & TRAP_MASK) == TRAP_SCV)
		sign = -1;
	else
		return;
	if ((long)registers.gpr[3] == sign * EINTR)
		ptrace(PTRACE_POKEUSER, tid, offsetof(struct pt_regs, gpr[3]),
		       sign * KERNEL_ERESTARTNOHAND);
}
