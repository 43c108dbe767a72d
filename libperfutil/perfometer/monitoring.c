// SPDX-License-Identifier: MIT
/* Starting and stopping. */
#include "libperfutil/perfometer/monitoring.h"

#include <errno.h>
#include <fcntl.h>
#include <perfometer.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

struct perfometer_shared *_Atomic perfometer_memory;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *region;

/* Maps the file, or with -1 private zeros, always at the address that was used first. */
static int map_region(int fd)
{
	int flags = (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (region ? MAP_FIXED : 0);
	void *mapped = mmap(region, sizeof(struct perfometer_shared), PROT_READ | PROT_WRITE, flags,
			    fd, 0);

	if (mapped == MAP_FAILED)
		return -errno;
	region = mapped;
	return 0;
}

static void forget_agent(void)
{
	perfometer_memory = NULL;
	if (region)
		map_region(-1);
}

/* A child's phases are not its parent's. */
static void after_fork_in_child(void)
{
	int saved_errno = errno;

	pthread_mutex_init(&lock, NULL);
	forget_agent();
	errno = saved_errno;
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
}

static int share_memory(int fd, const struct perfometer_job *job)
{
	size_t peer_bytes = job->peers ? job->ranks * sizeof(*job->peers) : 0;
	struct perfometer_shared *shared;
	int result;

	if (ftruncate(fd, sizeof(*shared) + peer_bytes) ||
	    (peer_bytes && pwrite(fd, job->peers, peer_bytes, sizeof(*shared)) < 0) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
		return -errno;
	result = map_region(fd);
	if (result)
		return result;
	shared = region;
	shared->version = PERFOMETER_SHARED_VERSION;
	shared->rank = job->rank;
	shared->ranks = job->ranks;
	return 0;
}

/* Moves a descriptor out of the way of the standard streams and those that the agent expects. */
static int move_up(int fd)
{
	int moved;

	if (fd < 0)
		return -errno;
	moved = fcntl(fd, F_DUPFD_CLOEXEC, PERFOMETER_READY_FD + 1);
	if (moved < 0)
		moved = -errno;
	close(fd);
	return moved;
}

static int run_agent_until_ready(int memory_fd)
{
	int ready[2], result;
	char byte;

	if (pipe2(ready, O_CLOEXEC))
		return -errno;
	result = ready[1] = move_up(ready[1]);
	if (result >= 0) {
		result = perfometer_spawn_agent(memory_fd, ready[1]);
		close(ready[1]);
	}
	if (result > 0) {
		/* Yama would keep it from pausing or tracing us. Without Yama this fails. */
		prctl(PR_SET_PTRACER, result);
		while (read(ready[0], &byte, 1) < 0 && errno == EINTR)
			;
	}
	close(ready[0]);
	return result < 0 ? result : 0;
}

static void start(const struct perfometer_job *job)
{
	int fd = move_up(memfd_create("perfometer", MFD_CLOEXEC | MFD_ALLOW_SEALING));
	int result = fd < 0 ? fd : share_memory(fd, job);
	struct perfometer_shared *shared = region;

	if (!result)
		result = run_agent_until_ready(fd);
	if (fd >= 0)
		close(fd);
	if (!result && shared->state == PERFOMETER_RUNNING) {
		perfometer_memory = shared;
		return;
	}
	if (result == -ENOENT)
		dprintf(STDERR_FILENO, "perfometer: cannot find swtrace; put it on PATH or name it "
				       "in PERFOMETER_SWTRACE\n");
	else if (result)
		dprintf(STDERR_FILENO, "perfometer: cannot start swtrace: %s\n", strerror(-result));
	dprintf(STDERR_FILENO, "perfometer: the program runs on unmonitored\n");
	forget_agent();
}

struct caller_state {
	int saved_errno;
	int cancel_state;
};

static struct caller_state enter(void)
{
	struct caller_state caller = { .saved_errno = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
	pthread_mutex_lock(&lock);
	return caller;
}

static void leave(struct caller_state caller)
{
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(caller.cancel_state, NULL);
	errno = caller.saved_errno;
}

uint32_t perfometer_begin(const struct perfometer_job *job)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct caller_state caller = enter();
	struct perfometer_shared *shared = perfometer_memory;
	uint32_t port;

	pthread_once(&once, watch_forks);
	if (!shared || shared->state != PERFOMETER_RUNNING) {
		forget_agent();
		start(job);
		shared = perfometer_memory;
	}
	port = shared ? shared->port : 0;
	leave(caller);
	return port;
}

void stop_perfometer(void)
{
	/* Long enough for the agent to free its port, and bounded in case it has been killed. */
	static const struct timespec step = { .tv_nsec = 50000000 };
	struct caller_state caller = enter();
	struct perfometer_shared *shared = perfometer_memory;
	uint32_t running = PERFOMETER_RUNNING;

	if (shared &&
	    atomic_compare_exchange_strong(&shared->state, &running, PERFOMETER_STOP_ASKED)) {
		perfometer_wake_agent(shared, PERFOMETER_WANTS_SAMPLE);
		for (int i = 0; i < 20 && shared->state == PERFOMETER_STOP_ASKED; i++)
			perfometer_futex_wait(&shared->state, PERFOMETER_STOP_ASKED, &step);
	}
	forget_agent();
	leave(caller);
}
