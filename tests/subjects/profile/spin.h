/* SPDX-License-Identifier: MIT */
/* Work of a known length in CPU time, so that other load on the machine changes nothing. */
#ifndef TESTS_SUBJECTS_PROFILE_SPIN_H
#define TESTS_SUBJECTS_PROFILE_SPIN_H

#include <stdio.h>
#include <time.h>

#define FUNCTION __attribute__((noinline, used))
/* Keeps the call before it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")

static inline long microseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Returns the microseconds that it really took. */
static inline __attribute__((always_inline)) long spin(long milliseconds)
{
	long start = microseconds(CLOCK_THREAD_CPUTIME_ID), used;

	do {
		for (long i = 0; i < 300000; i++)
			__asm__ volatile("");
		used = microseconds(CLOCK_THREAD_CPUTIME_ID) - start;
	} while (used < milliseconds * 1000);
	return used;
}

#endif
