// SPDX-License-Identifier: MIT
/* Two threads on two CPUs draw tickets from one counter. Prints how often it changed hands. */
#include "../hard/hard.h"

#define TICKETS_EACH 200000

/* Adds `second` to the number at `first`, and returns what that was. */
ASSEMBLY(draw, "mov %rsi, %rax; lock xadd %rax, (%rdi); ret");

static long counter, ready;
static char owners[2 * TICKETS_EACH];

static void keep_to_cpu(int rank)
{
	cpu_set_t allowed, chosen;

	REQUIRE(!sched_getaffinity(getppid(), sizeof(allowed), &allowed));
	CPU_ZERO(&chosen);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && rank-- == 0)
			CPU_SET(cpu, &chosen);
	REQUIRE(!sched_setaffinity(0, sizeof(chosen), &chosen));
}

static void *queue_up(void *rank)
{
	keep_to_cpu(rank != NULL);
	__atomic_add_fetch(&ready, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&ready, __ATOMIC_SEQ_CST) < 2)
		usleep(1);
	for (int i = 0; i < TICKETS_EACH; i++)
		owners[draw((long)&counter, 1, 0)] = (char)(rank != NULL);
	return NULL;
}

int main(void)
{
	pthread_t other;
	long changes = 0;

	REQUIRE(!pthread_create(&other, NULL, queue_up, &other));
	queue_up(NULL);
	pthread_join(other, NULL);
	for (size_t i = 1; i < sizeof(owners); i++)
		changes += owners[i] != owners[i - 1];
	printf("%ld\n", changes);
	return 0;
}
