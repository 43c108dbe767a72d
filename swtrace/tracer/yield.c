// SPDX-License-Identifier: MIT
#include "swtrace/tracer/yield.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/system/program.h"
#include "swtrace/tracer/stops.h"
#include "swtrace/tracer/tasks.h"

/*
 * A thread can have only one tracer. Returns the thread that the call is about to have traced, if
 * that is one of ours. LeakSanitizer attaches from a clone that no tracer is told of.
 */
static struct thread *wanted_by_other_tracer(struct thread *thread)
{
	const struct system_call *call = &thread->call.made;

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

/* A path by which we reach the file that an exec names; NULL for any other call. */
static char *program_to_run(const struct thread *thread)
{
	const struct system_call *call = &thread->call.made;
	const bool relative = call->number == SYS_execveat;
	const int folder = relative ? (int)call->args[0] : AT_FDCWD;
	char name[PATH_MAX] = "";

	if ((call->number != SYS_execve && !relative) ||
	    pread(thread->space->memory, name, sizeof(name) - 1, (off_t)call->args[relative]) <= 0)
		return NULL;
	if (*name == '/' || folder == AT_FDCWD)
		return g_strdup_printf("/proc/%d/%s/%s", thread->tid, *name == '/' ? "root" : "cwd",
				       name);
	return g_strdup_printf("/proc/%d/fd/%d%s%s", thread->tid, folder, *name ? "/" : "", name);
}

/* Under an unprivileged tracer the kernel gives a program none of its privileges. */
static bool would_lose_privileges(const struct thread *thread)
{
	g_autofree char *path = program_to_run(thread);

	return path && program_gains_privileges(path);
}

bool yield_before_call(struct thread *thread)
{
	struct thread *target;
	const char *reason;

	if (thread->foreign || thread->call.foreign)
		return false;
	target = wanted_by_other_tracer(thread);
	if (!target && !would_lose_privileges(thread))
		return false;
	reason = target ? "another tracer wanted it" : "it started a privileged program";
	target = target ? target : thread;
	recording_notice(thread->tracer->recording, "a process ran on untraced, because %s",
			 reason);
	target->process->yields_to = thread->tid;
	target->process->yield_reason = reason;
	process_detach(thread->tracer, target->process->pid);
	thread->cpu.pc -= host_arch.syscall_length;
	cpu_prepare_call(&thread->cpu, &(struct system_call){ .number = -1 });
	thread->call.postponed = thread->cpu_changed = true;
	thread_settle(thread);
	return true;
}
