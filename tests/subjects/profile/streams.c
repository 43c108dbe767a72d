// SPDX-License-Identifier: MIT
/* Is mostly inside transfers and timed waits, which any interruption would end early. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define ROUNDS 300
#define SIZE (4 << 20)

static int ends[2];
static volatile sig_atomic_t handled;

static void require(int holds, const char *what)
{
	if (!holds) {
		printf("%s\n", what);
		exit(1);
	}
}

static void count_signal(int signal)
{
	handled += signal == SIGUSR1;
}

static void *receive(void *unused)
{
	static char bytes[SIZE];

	for (int i = 0; i < ROUNDS; i++)
		require(recv(ends[1], bytes, SIZE, MSG_WAITALL) == SIZE &&
				bytes[SIZE - 1] == (char)i,
			"short recv");
	return unused;
}

int main(void)
{
	static char bytes[SIZE];
	int waits = epoll_create1(0);
	struct epoll_event event;
	pthread_t receiver;

	signal(SIGUSR1, count_signal);
	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	pthread_create(&receiver, NULL, receive, NULL);
	for (int i = 0; i < ROUNDS; i++) {
		bytes[SIZE - 1] = i;
		require(write(ends[0], bytes, SIZE) == SIZE, "short write");
		require(epoll_wait(waits, &event, 1, 1) == 0, "interrupted wait");
		for (int j = 0; j < 100; j++)
			raise(SIGUSR1);
	}
	pthread_join(receiver, NULL);
	require(handled == ROUNDS * 100, "lost signal");
	puts("whole");
	return 0;
}
