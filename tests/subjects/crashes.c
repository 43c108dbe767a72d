// SPDX-License-Identifier: MIT
/* Crashes in the way that its argument names. The tests find lines by the words in capitals. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))

struct record {
	char name[8];
	int *volatile counter;
};

static int hits;
struct record record = { "", &hits };
volatile long total;
static void (*volatile action)(void);

FUNCTION static void set_name(const char *name)
{
	volatile char *to = (volatile char *)&record;

	while (*name)
		*to++ = *name++; /* OVERFLOW */
}

FUNCTION static int count(int *counter)
{
	return ++*counter; /* FAULT */
}

FUNCTION static int *find(int known)
{
	return known ? &hits : NULL; /* NOT_FOUND */
}

FUNCTION static void add(long amount)
{
	total = total * 3 + amount; /* ADD */
}

FUNCTION static void *spoil(void *argument)
{
	add(100);
	record.counter = argument; /* SPOIL */
	return NULL;
}

FUNCTION static void *sleep_for_ever(void *argument)
{
	hits = 1;
	pause();
	return argument;
}

FUNCTION static void give_up(int signal)
{
	(void)signal;
	abort();
}

FUNCTION static void run_threads(void)
{
	pthread_t sleeper, spoiler;

	pthread_create(&sleeper, NULL, sleep_for_ever, NULL);
	while (!*(volatile int *)&hits)
		usleep(20000);
	add(1);
	pthread_create(&spoiler, NULL, spoil, (void *)0x1234);
	pthread_join(spoiler, NULL);
	add(2);
}

int main(int argc, char **argv)
{
	const char *way = argv[argc - 1];

	if (!strcmp(way, "handled"))
		signal(SIGSEGV, give_up);
	if (!strcmp(way, "null") || !strcmp(way, "handled"))
		return count(find(0)) + 1;
	if (!strcmp(way, "jump"))
		action(); /* JUMP */
	if (!strcmp(way, "overflow") || !strcmp(way, "fork"))
		set_name("12345678AAAAAAAA");
	if (!strcmp(way, "fork") && fork())
		return wait(NULL) < 0;
	if (!strcmp(way, "read") && read(0, &record, sizeof(record)) < 0) /* READ */
		return 1;
	if (!strcmp(way, "readv") && readv(0, &(struct iovec){ &record, sizeof(record) }, 1) < 0)
		return 1;
	if (!strcmp(way, "thread"))
		run_threads();
	return count(record.counter) + 1; /* USE */
}
