// SPDX-License-Identifier: MIT
/* Waits in a system call until standard input has a byte, and prints how the call ended. */
#include "hard.h"

#include <poll.h>
#include <sys/epoll.h>
#include <time.h>

static NOT_INLINED void report(long result)
{
	printf("%ld %d\n", result, result < 0 ? errno : 0);
}

static void in_read(void)
{
	char byte;

	touch("ready");
	report(read(STDIN_FILENO, &byte, 1));
}

static void in_epoll(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int set = epoll_create1(0);

	REQUIRE(!epoll_ctl(set, EPOLL_CTL_ADD, STDIN_FILENO, &event));
	touch("ready");
	report(epoll_wait(set, &event, 1, 600000));
}

static void in_poll(void)
{
	touch("ready");
	report(poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 600000));
}

static void *read_input(void *unused)
{
	char byte;

	REQUIRE(read(STDIN_FILENO, &byte, 1) == 1);
	return unused;
}

static void in_join(void)
{
	pthread_t thread;

	REQUIRE(!pthread_create(&thread, NULL, read_input, NULL));
	touch("ready");
	report(pthread_join(thread, NULL) + 1);
}

/* Neither cut short nor failed; then it waits for its byte like the others. */
static void in_sleep(void)
{
	struct timespec start, end;
	int result;

	clock_gettime(CLOCK_MONOTONIC, &start);
	touch("ready");
	result = nanosleep(&(struct timespec){ .tv_sec = 1 }, NULL);
	clock_gettime(CLOCK_MONOTONIC, &end);
	read_input(NULL);
	report(result ? result
		      : (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec >=
				1000000000);
}

MODES({ "read", in_read }, { "epoll", in_epoll }, { "poll", in_poll }, { "join", in_join },
      { "sleep", in_sleep })
