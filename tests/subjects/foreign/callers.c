// SPDX-License-Identifier: MIT
/* Reaches wanted() by several ways, between calls that have returned. Build it with -O0. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void wanted(void)
{
	getppid();
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void descend(int levels, int wants)
{
	if (levels)
		descend(levels - 1, wants);
	else if (wants)
		wanted();
}

static void grown(int bytes)
{
	descend(20, 0);
	*(volatile char *)alloca(bytes) = 0;
	wanted();
}

static void on_signal(int number __attribute__((unused)))
{
	wanted();
}

static void *in_thread(void *unused)
{
	wanted();
	return unused;
}

static void forking(void)
{
	if (!fork()) {
		wanted();
		_exit(0);
	}
	wait(NULL);
}

int main(void)
{
	pthread_t thread;

	signal(SIGUSR1, on_signal);
	grown(256);
	raise(SIGUSR1);
	descend(2, 1);
	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
	forking();
	return 0;
}
