// SPDX-License-Identifier: MIT
/* One thread adds up a counter that another keeps changing, and both write to one variable. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

volatile long ticks, shared;
static volatile int done;

static void *tick(void *argument)
{
	while (!done)
		shared = ++ticks;
	return argument;
}

__attribute__((noipa)) static long watch(unsigned long rounds)
{
	long total;

	__asm__ volatile("mov $7, %0" : "=r"(total));
	while (rounds--) {
		__asm__ volatile("add %1, %0" : "+r"(total) : "m"(ticks));
		shared = total;
	}
	return total;
}

int main(int argc, char **argv)
{
	pthread_t ticker;

	pthread_create(&ticker, NULL, tick, NULL);
	while (!ticks)
		usleep(1000);
	puts("ticking");
	fflush(stdout);
	watch(atol(argv[argc - 1]));
	done = 1;
	pthread_join(ticker, NULL);
	shared = 0;
	return 0;
}
