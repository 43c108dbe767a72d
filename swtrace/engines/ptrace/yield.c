// SPDX-License-Identifier: MIT
/* Releases a process before a system call that would not work while it is traced. */
#include <limits.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/engines/ptrace/tracer.h"

/*
 * A thread can have only one tracer. Returns the thread that the call is about to have traced, if
 * that is one of ours. LeakSanitizer attaches from a clone that no tracer is told of.
 */
static struct thread *wanted_by_other_tracer(struct thread *thread)
{
	const struct system_call *call = &thread->call;

	if (call->number == SYS_clone && call->args[0] & CLONE_UNTRACED)
		return thread;
	if (call->number != SYS_ptrace)
		return NULL;
	if (call->args[0] == PTRACE_TRACEME)
		return thread;
	if (call->args[0] == PTRACE_ATTACH || call->args[0] == PTRACE_SEIZE)
		return thread_find(thread->tracer, (pid_t)call->args[1]);
	return NULL;
}

/* The kernel ignores set-user-ID and set-group-ID bits under an unprivileged tracer. */
static bool would_lose_privileges(const struct thread *thread)
{
	g_autofree char *path = NULL;
	char name[PATH_MAX] = "";
	struct stat file;

	if (thread->call.number != SYS_execve || geteuid() == 0 ||
	    pread(thread->space->memory, name, sizeof(name) - 1, (off_t)thread->call.args[0]) <= 0)
		return false;
	path = g_strdup_printf("/proc/%d/%s/%s", thread->tid, *name == '/' ? "root" : "cwd", name);
	return stat(path, &file) == 0 && S_ISREG(file.st_mode) &&
	       ((file.st_mode & S_ISUID && file.st_uid != geteuid()) ||
		(file.st_mode & S_ISGID && file.st_gid != getegid()));
}

bool yield_before_call(struct thread *thread)
{
	struct thread *target;
	const char *reason;

	if (thread->foreign || thread->call_foreign)
		return false;
	target = wanted_by_other_tracer(thread);
	if (!target && !would_lose_privileges(thread))
		return false;
	reason = target ? "another tracer wanted it" : "it started a set-user-ID program";
	target = target ? target : thread;
	recording_notice(thread->tracer->recording, "a process ran on untraced, because %s",
			 reason);
	target->process->yields_to = thread->tid;
	target->process->yield_reason = reason;
	process_detach(thread->tracer, target->process->pid);
	thread->cpu.pc -= host_arch.syscall_length;
	cpu_prepare_call(&thread->cpu, &(struct system_call){ .number = -1 });
	thread->call_postponed = thread->cpu_changed = true;
	thread_settle(thread);
	return true;
}
