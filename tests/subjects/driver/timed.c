// SPDX-License-Identifier: MIT
/* Workloads that time themselves, so that starting a tracer is not counted. They print seconds. */
#include "../hard/hard.h"

#include <time.h>

/* Four instructions a round, one of them a store. */
ASSEMBLY(store_loop, "1: mov %rdi, (%rsi); add $3, %rax; dec %rdi; jnz 1b; ret");

static long rounds;

static double now(void)
{
	struct timespec time;

	REQUIRE(!syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time));
	return time.tv_sec + time.tv_nsec / 1e9;
}

static NOT_INLINED void measure(void (*workload)(void))
{
	double start = now();

	workload();
	start = now() - start;
	printf("%.9f\n", start);
}

static void stores(void)
{
	long cell;

	store_loop(rounds, (long)&cell, 0);
}

static void calls(void)
{
	for (long i = 0; i < rounds; i++)
		syscall(SYS_getppid);
}

/* System calls, page faults and context switches: all that the driver hooks. */
static void mixed(void)
{
	int there[2], back[2];
	char byte = 0;
	pid_t child;

	REQUIRE(!pipe(there) && !pipe(back));
	child = fork();
	for (long i = 0; i < rounds; i++) {
		char *page = map_pages(1, PROT_READ | PROT_WRITE);

		REQUIRE(write(child ? there[1] : back[1], &byte, 1) == 1);
		REQUIRE(read(child ? back[0] : there[0], page, 1) == 1);
		munmap(page, PAGE);
	}
	if (!child)
		_exit(0);
	REQUIRE(!wait_status(child));
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	rounds = atol(argv[2]);
	measure(!strcmp(argv[1], "stores") ? stores : !strcmp(argv[1], "calls") ? calls : mixed);
	return 0;
}
