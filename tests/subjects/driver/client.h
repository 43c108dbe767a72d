/* SPDX-License-Identifier: MIT */
/* The driver's interface without swtrace, for tests of the interface itself. */
#ifndef CLIENT_H
#define CLIENT_H

#include "../hard/hard.h"

#include <pitrace_abi.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

static inline int setting(const char *name)
{
	const char *text = getenv(name);

	REQUIRE(text);
	return (int)strtol(text, NULL, 10);
}

static inline int open_device(void)
{
	int fd = open(PITRACE_DEVICE, O_RDWR);

	REQUIRE(fd >= 0);
	return fd;
}

/* 0 or an errno value. */
static inline int request(int fd, unsigned long command, void *argument)
{
	return ioctl(fd, command, argument) < 0 ? errno : 0;
}

static inline int create(int fd, uint32_t flags, uint32_t ring_bytes)
{
	return request(fd, PITRACE_CREATE,
		       &(struct pitrace_create){ PITRACE_ABI_VERSION, flags, ring_bytes });
}

static inline int open_session(uint32_t flags)
{
	int fd = open_device();

	REQUIRE(!create(fd, flags, PITRACE_MIN_RING_BYTES));
	return fd;
}

static inline int attach(int fd, pid_t pid)
{
	return request(fd, PITRACE_ATTACH, &(struct pitrace_target){ .pid = pid });
}

static inline int detach(int fd, pid_t pid)
{
	return request(fd, PITRACE_DETACH, &(struct pitrace_target){ .pid = pid });
}

/* Throws away what the ring holds. */
static inline void discard(int fd, struct pitrace_consume *progress)
{
	REQUIRE(!request(fd, PITRACE_CONSUME, progress));
	progress->position = progress->head;
	REQUIRE(!request(fd, PITRACE_CONSUME, progress));
}

static inline void end_process(pid_t pid)
{
	int status;

	REQUIRE(!kill(pid, SIGKILL));
	status = wait_status(pid);
	REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* A child that has run `prepare`, and then sleeps until it or its parent is killed. */
static inline pid_t start_sleeper(void (*prepare)(void))
{
	int ready[2];
	pid_t pid;
	char byte;

	REQUIRE(!pipe(ready));
	pid = fork();
	REQUIRE(pid >= 0);
	if (!pid) {
		if (prepare)
			prepare();
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		REQUIRE(write(ready[1], "", 1) == 1);
		for (;;)
			usleep(1000);
	}
	close(ready[1]);
	REQUIRE(read(ready[0], &byte, 1) == 1);
	close(ready[0]);
	return pid;
}

#endif
