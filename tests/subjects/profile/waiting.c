/* SPDX-License-Identifier: MIT */
/* waiting MODE: waits in known places, and prints the microseconds that each place took. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "spin.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int channel[2];

/* Prints the time that the statement spent off the CPU. */
#define TIMED(name, statement)                                                                 \
	FUNCTION static void name(void)                                                        \
	{                                                                                      \
		long start =                                                                   \
			microseconds(CLOCK_MONOTONIC) - microseconds(CLOCK_THREAD_CPUTIME_ID); \
                                                                                               \
		statement;                                                                     \
		printf(#name " %ld\n", microseconds(CLOCK_MONOTONIC) -                         \
					       microseconds(CLOCK_THREAD_CPUTIME_ID) - start); \
	}

TIMED(sleep_holding_lock, usleep(500000))
TIMED(want_lock, pthread_mutex_lock(&lock))
TIMED(read_pipe, read(channel[0], &(char){ 0 }, 1))
TIMED(sleep_before_writing, usleep(300000))
/* Counting switches instead of their time would rank these first. */
TIMED(nap_often, for (int i = 0; i < 1000; i++) usleep(150))
TIMED(share_cpu, spin(300))

static void *contend(void *unused)
{
	want_lock();
	read_pipe();
	return unused;
}

static void *compete(void *unused)
{
	spin(300);
	return unused;
}

static void known_waits(void)
{
	pthread_t thread;

	pipe(channel);
	pthread_mutex_lock(&lock);
	pthread_create(&thread, NULL, contend, NULL);
	sleep_holding_lock();
	pthread_mutex_unlock(&lock);
	sleep_before_writing();
	write(channel[1], "", 1);
	pthread_join(thread, NULL);
	nap_often();
}

static void one_cpu(void)
{
	pthread_t thread;
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(sched_getcpu(), &only);
	sched_setaffinity(0, sizeof(only), &only);
	pthread_create(&thread, NULL, compete, NULL);
	share_cpu();
	pthread_join(thread, NULL);
}

/* Yama would hide its stack from a profiler that did not start it. */
static void sleep_in_view(void)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	sleep(600);
}

int main(int count, char **words)
{
	if (count > 1 && !strcmp(words[1], "queue"))
		one_cpu();
	else if (count > 1 && !strcmp(words[1], "asleep"))
		sleep_in_view();
	else
		known_waits();
	return 0;
}
