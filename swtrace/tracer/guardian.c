// SPDX-License-Identifier: MIT
#include "swtrace/tracer/guardian.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/tracer/stops.h"

#define MAX_LEFTOVERS 65536
#define SEIZE_TRIES 20000
#define SEIZE_PAUSE_US 50

/* In memory that both processes share. */
struct guardian {
	pid_t pid;
	int lifeline; /* The collector's end of a pipe. */
	unsigned int used;
	struct leftover leftovers[MAX_LEFTOVERS];
};

static void restore_code(const struct leftover *leftover)
{
	char path[32];
	int memory;

	snprintf(path, sizeof(path), "/proc/%d/mem", leftover->tid);
	memory = open(path, O_WRONLY);
	if (memory < 0)
		return;
	(void)!pwrite(memory, leftover->original, host_arch.breakpoint_length,
		      (off_t)leftover->address);
	close(memory);
}

/* The collector closes its files a moment before it lets go of its threads. */
static void seize(pid_t tid)
{
	for (unsigned int i = 0; ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0; i++) {
		if (errno != EPERM || i == SEIZE_TRIES)
			return;
		usleep(SEIZE_PAUSE_US);
	}
	ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
}

static void disarm(pid_t tid, int status)
{
	struct thread thread = { .tid = tid,
				 .breakpoints.hardware.count = ARCH_MAX_HARDWARE_BREAKPOINTS };
	int signal = status >> 16 ? 0 : WSTOPSIG(status);
	siginfo_t info;

	if (!signal && signal_fault_pending(&thread)) {
		ptrace(PTRACE_CONT, tid, NULL, 0);
		return;
	}
	if (signal == SIGTRAP && ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) == 0 &&
	    arch_trap_kind(&info) == TRAP_KIND_HARDWARE)
		signal = 0;
	arch_set_breakpoints(tid, &thread.breakpoints.hardware,
			     &(struct hardware_breakpoints){ 0 });
	restart_thread(tid, &(struct restart_sighting){ 0 }, signal);
	ptrace(PTRACE_DETACH, tid, NULL, signal);
}

static _Noreturn void guard(const struct guardian *guardian, int lifeline)
{
	int status;
	pid_t tid;

	prctl(PR_SET_NAME, "swtrace-guard");
	dup2(lifeline, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	(void)!TEMP_FAILURE_RETRY(read(STDIN_FILENO, &status, 1));
	for (unsigned int i = 0; i < guardian->used; i++) {
		const struct leftover *leftover = &guardian->leftovers[i];

		if (leftover->tid && leftover->address)
			restore_code(leftover);
		else if (leftover->tid)
			seize(leftover->tid);
	}
	while ((tid = waitpid(-1, &status, __WALL)) > 0)
		if (WIFSTOPPED(status))
			disarm(tid, status);
	_exit(0);
}

struct guardian *guardian_start(void)
{
	struct guardian *guardian = mmap(NULL, sizeof(*guardian), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int ends[2];
	pid_t pid;

	if (guardian == MAP_FAILED)
		return NULL;
	if (pipe2(ends, O_CLOEXEC) == 0) {
		pid = fork();
		if (pid == 0)
			guard(guardian, ends[0]);
		close(ends[0]);
		guardian->pid = pid;
		guardian->lifeline = ends[1];
		if (pid > 0)
			return guardian;
		close(ends[1]);
	}
	munmap(guardian, sizeof(*guardian));
	return NULL;
}

void guardian_stop(struct guardian *guardian)
{
	if (!guardian)
		return;
	close(guardian->lifeline);
	waitpid(guardian->pid, NULL, 0);
	munmap(guardian, sizeof(*guardian));
}

void guardian_add(struct guardian *guardian, struct leftover **entry, struct leftover leftover)
{
	unsigned int index = 0;

	if (!guardian || *entry)
		return;
	while (index < guardian->used && guardian->leftovers[index].tid)
		index++;
	if (index == MAX_LEFTOVERS)
		return;
	*entry = &guardian->leftovers[index];
	**entry = leftover;
	guardian->used = MAX(guardian->used, index + 1);
}

void guardian_remove(struct leftover **entry)
{
	if (*entry)
		(*entry)->tid = 0;
	*entry = NULL;
}
