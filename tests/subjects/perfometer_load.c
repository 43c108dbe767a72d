// SPDX-License-Identifier: MIT
/* The benchmark's programs: the first argument names one, and a second turns monitoring off. */
#include <perfcolorcodes.h>
#include <perfometer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CALLS 5000000

static double seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

/* Prints the wall and CPU seconds that each line's work took. */
static void compute(void)
{
	while (getchar() != EOF) {
		double start = seconds(CLOCK_MONOTONIC), used = seconds(CLOCK_THREAD_CPUTIME_ID);
		unsigned long state = 1;

		for (long i = 0; i < 300000000; i++) {
			state = state * 6364136223846793005UL + 1;
			__asm__ volatile("" : "+r"(state));
		}
		printf("%f %f\n", seconds(CLOCK_MONOTONIC) - start,
		       seconds(CLOCK_THREAD_CPUTIME_ID) - used);
		fflush(stdout);
	}
}

/* Prints each value of a gauge, with the time of day in milliseconds at which it was sampled. */
static void stamp(void)
{
	for (int step = 1;; step++) {
		printf("%d %f\n", step, seconds(CLOCK_REALTIME) * 1e3);
		perfometer_gauge("step", step);
		perfometer_update();
		fflush(stdout);
		usleep(337000);
	}
}

static void time_calls(void)
{
	double start = seconds(CLOCK_THREAD_CPUTIME_ID), middle;

	for (int i = 0; i < CALLS; i++)
		mark_perfometer(RED, "a phase");
	middle = seconds(CLOCK_THREAD_CPUTIME_ID);
	for (int i = 0; i < CALLS; i++)
		perfometer_count("items", 1);
	printf("%f %f\n", (middle - start) / CALLS * 1e9,
	       (seconds(CLOCK_THREAD_CPUTIME_ID) - middle) / CALLS * 1e9);
}

static void idle(void)
{
	for (int i = 0;; i++) {
		mark_perfometer(i % 2 ? RED : BLUE, i % 2 ? "odd" : "even");
		sleep(1);
	}
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	if (argc < 3)
		perfometer();
	if (!strcmp(argv[1], "compute"))
		compute();
	else if (!strcmp(argv[1], "stamp"))
		stamp();
	else if (!strcmp(argv[1], "calls"))
		time_calls();
	else
		idle();
	return 0;
}
