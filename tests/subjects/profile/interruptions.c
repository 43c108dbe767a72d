/* SPDX-License-Identifier: MIT */
/* Reads the clock for a second, under argv[1] KiB of stack, and prints the share that it missed. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NS_PER_SECOND 1000000000
/* Many times what one reading takes, and less than any interrupt. */
#define LEAST_GAP_NS 500

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static double missed_share(void)
{
	int64_t start = now(), last = start, missed = 0;

	while (last - start < NS_PER_SECOND) {
		int64_t gap = now() - last;

		missed += gap >= LEAST_GAP_NS ? gap : 0;
		last += gap;
	}
	return (double)missed / (double)(last - start);
}

static __attribute__((noinline)) double descend(long kibibytes)
{
	volatile char frame[1000];

	frame[0] = 0;
	return (kibibytes ? descend(kibibytes - 1) : missed_share()) + frame[0];
}

int main(int argc, char **argv)
{
	printf("%f\n", descend(argc > 1 ? strtol(argv[1], NULL, 10) : 0));
	return 0;
}
