// SPDX-License-Identifier: MIT
/*
 * Starts the agent through a go-between that ends at once and without a signal. The program gets no
 * SIGCHLD, its wait() finds no stranger, and its fork handlers do not run.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "libperfutil/perfometer/monitoring.h"

#define GO_BETWEEN_STACK_BYTES (256 * 1024)

struct spawning {
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	char **words;
	char **environment;
	pid_t pid;
	int error;
};

static int go_between(void *argument)
{
	struct spawning *spawning = argument;
	const char *named = getenv("PERFOMETER_SWTRACE");

	spawning->error =
		posix_spawnp(&spawning->pid, named && *named ? named : "swtrace", &spawning->files,
			     &spawning->attributes, spawning->words, spawning->environment);
	return 0;
}

static int run_go_between(struct spawning *spawning)
{
	char *stack = mmap(NULL, GO_BETWEEN_STACK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	sigset_t all, before;
	pid_t pid;

	if (stack == MAP_FAILED)
		return -errno;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid = clone(go_between, stack + GO_BETWEEN_STACK_BYTES, CLONE_VM | CLONE_VFORK, spawning);
	if (pid < 0)
		spawning->error = errno;
	else
		waitpid(pid, NULL, __WALL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	munmap(stack, GO_BETWEEN_STACK_BYTES);
	return spawning->error ? -spawning->error : spawning->pid;
}

/* A preloaded library that calls perfometer() would start agents without end. */
static char **environment_without_preloads(void)
{
	static const char preload[] = "LD_PRELOAD=";
	size_t count = 0, kept = 0;
	char **copy;

	while (environ && environ[count])
		count++;
	copy = calloc(count + 1, sizeof(*copy));
	for (size_t i = 0; copy && i < count; i++)
		if (strncmp(environ[i], preload, strlen(preload)) != 0)
			copy[kept++] = environ[i];
	return copy;
}

int perfometer_spawn_agent(int memory_fd, int ready_fd)
{
	char pid[16];
	char *words[] = { "swtrace", "monitor", "--from-library", "--pid", pid, NULL };
	struct spawning spawning = { .words = words, .error = ECHILD };
	sigset_t all, none;
	int result = -ENOMEM;

	/* Whoever starts a set-id program chooses its PATH and PERFOMETER_ settings. */
	if (getauxval(AT_SECURE))
		return -EPERM;
	snprintf(pid, sizeof(pid), "%d", getpid());
	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_init(&spawning.attributes);
	posix_spawnattr_setsigdefault(&spawning.attributes, &all);
	posix_spawnattr_setsigmask(&spawning.attributes, &none);
	posix_spawnattr_setflags(&spawning.attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF |
							       POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&spawning.files);
	spawning.environment = environment_without_preloads();
	if (spawning.environment &&
	    !posix_spawn_file_actions_adddup2(&spawning.files, memory_fd, PERFOMETER_MEMORY_FD) &&
	    !posix_spawn_file_actions_adddup2(&spawning.files, ready_fd, PERFOMETER_READY_FD) &&
	    !posix_spawn_file_actions_addopen(&spawning.files, 0, "/dev/null", O_RDONLY, 0) &&
	    !posix_spawn_file_actions_addopen(&spawning.files, 1, "/dev/null", O_WRONLY, 0))
		result = run_go_between(&spawning);
	free(spawning.environment);
	posix_spawn_file_actions_destroy(&spawning.files);
	posix_spawnattr_destroy(&spawning.attributes);
	return result;
}
