// SPDX-License-Identifier: MIT
/* Code that starts again when it is interrupted or slowed. */
#include "hard.h"

#include <sched.h>
#include <sys/rseq.h>
#include <time.h>

#define THREADS 2
#define ROUNDS 200

/* Adds one to first[cpu] in a restartable sequence; `second` is the thread's struct rseq. */
ASSEMBLY(add_on_cpu,
	 "0: lea 4f(%rip), %rax; mov %rax, 8(%rsi);"
	 "1: mov 4(%rsi), %ecx; mov (%rdi, %rcx, 8), %rax; inc %rax; mov %rax, (%rdi, %rcx, 8);"
	 "2: ret; .long 0x53053053;"
	 "3: jmp 0b;"
	 ".pushsection .data; .balign 32; 4: .long 0, 0; .quad 1b, 2b - 1b, 3b; .popsection");

long counters[CPU_SETSIZE];

static void *add_many(void *unused)
{
	for (int i = 0; i < ROUNDS; i++)
		add_on_cpu((long)counters, (long)__builtin_thread_pointer() + __rseq_offset, 0);
	return unused;
}

static void sequence(void)
{
	pthread_t threads[THREADS];
	cpu_set_t one;
	long total = 0;

	REQUIRE(__rseq_size);
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	REQUIRE(!sched_setaffinity(0, sizeof(one), &one));
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, add_many, NULL));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (int cpu = 0; cpu < 256; cpu++)
		total += counters[cpu];
	printf("%ld\n", total);
}

static void read_clock(void)
{
	struct timespec before = { 0 }, now;
	int backward = 0;

	for (int i = 0; i < 50; i++, before = now) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		backward += now.tv_sec == before.tv_sec && now.tv_nsec < before.tv_nsec;
	}
	printf("%d\n", backward);
}

MODES({ "rseq", sequence }, { "clock", read_clock })
