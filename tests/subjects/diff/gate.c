// SPDX-License-Identifier: MIT
/* gate HOW AMOUNT: copies that many bytes, counts that far, or waits that many milliseconds. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char from[1 << 20], to[1 << 20];
static atomic_int busy = 1;
static volatile long amount, sum;

static void *release_later(void *unused)
{
	usleep(amount * 1000);
	busy = 0;
	return unused;
}

static void wait_for_thread(const char *how)
{
	pthread_t thread;

	pthread_create(&thread, NULL, release_later, NULL);
	if (!strcmp(how, "pause"))
		for (long patience = 1L << 40; patience && busy; patience--)
			__builtin_ia32_pause();
	else if (!strcmp(how, "spin"))
		while (busy)
			;
	else if (!strcmp(how, "lock"))
		while (atomic_exchange(&busy, 1))
			;
	else
		while (busy)
			sched_yield();
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	long total = 0;

	if (argc != 3)
		return 2;
	amount = atol(argv[2]);
	for (long i = 0; i < 100000; i++)
		sum += i;
	if (!strcmp(argv[1], "copy")) {
		for (int i = 0; i < 200; i++) {
			void *source = from, *target = to;
			size_t size = amount;

			__asm__ volatile("rep movsb"
					 : "+S"(source), "+D"(target), "+c"(size)
					 :
					 : "memory");
		}
	} else if (!strcmp(argv[1], "count")) {
		/* It stores nothing and loads one address, and still it works. */
		for (long i = 0; i < amount; i++)
			total += i * i;
		sum = total;
	} else {
		wait_for_thread(argv[1]);
	}
	return 0;
}
