/* SPDX-License-Identifier: MIT */
/* One behaviour for each first argument, on any architecture. tick() makes one store a call. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))
#define PAGE 65536

static volatile long ticks, alarms;
static jmp_buf escape;
static char *page;

NAMED void tick(long value)
{
	ticks = value;
}

NAMED void *repeat(void *count)
{
	for (long i = 0; i < (long)count; i++)
		tick(i);
	return NULL;
}

NAMED void threads(void)
{
	pthread_t ids[3];

	for (int i = 0; i < 3; i++)
		pthread_create(&ids[i], NULL, repeat, (void *)20000);
	for (int i = 0; i < 3; i++)
		pthread_join(ids[i], NULL);
}

NAMED void forks(void)
{
	if (!fork()) {
		repeat((void *)7);
		_exit(5);
	}
	wait(NULL);
	if (!fork()) {
		execl("/bin/echo", "echo", "native", NULL);
		_exit(1);
	}
	wait(NULL);
	if (!fork()) { /* It outlives its parent. */
		usleep(200000);
		repeat((void *)11);
	}
}

NAMED void touch(volatile char *at)
{
	ticks = 1;
	*at = 1;
	ticks = 2;
}

NAMED void mend(int signal)
{
	mprotect(page, PAGE, PROT_READ | PROT_WRITE);
}

NAMED void count_alarm(int signal)
{
	alarms++;
}

static void fault(void)
{
	page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	signal(SIGSEGV, mend);
	touch(page);
	mend(SIGSEGV);
}

static void interrupted(void)
{
	long calls = 0;

	signal(SIGALRM, count_alarm);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, NULL);
	for (; alarms < 10; calls++)
		tick(calls);
	signal(SIGALRM, SIG_IGN);
	printf("%ld %ld\n", calls, alarms);
}

static void crash(void)
{
	touch(NULL);
}

NAMED void leap(int depth)
{
	tick(depth);
	if (depth)
		leap(depth - 1);
	longjmp(escape, 1);
}

static void calls(void)
{
	repeat((void *)4);
	tick(0);
	repeat((void *)2);
	if (!setjmp(escape))
		leap(2);
	tick(0);
}

static void run_long(void)
{
	repeat((void *)2000000);
}

/* Runs until its input ends. */
static void *await_end(void *unused)
{
	getchar();
	exit(0);
}

static void endless(void)
{
	pthread_t id;

	pthread_create(&id, NULL, await_end, NULL);
	puts("running");
	fflush(stdout);
	repeat((void *)__LONG_MAX__);
}

/* A function that returns a constant is written, run, and written over. */
static void rewrite(void)
{
	unsigned int *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *volatile descriptor[3] = { code };

	for (unsigned int value = 1; value <= 2; value++) {
		void *function = code;

#ifdef __powerpc64__
		code[0] = 0x38600000 | value;
		code[1] = 0x4e800020;
		function = _CALL_ELF == 1 ? (void *)descriptor : code;
#else
		code[0] = 0x52800000 | value << 5;
		code[1] = 0xd65f03c0;
#endif
		__builtin___clear_cache((char *)code, (char *)(code + 2));
		printf("%d\n", ((int (*)(void))function)());
	}
}

/* Neither the descriptors nor the buffers of a tracer are safe from a program. */
static void scribble(void)
{
	FILE *maps;
	char line[512];
	unsigned long start, end;

	for (int fd = 3; fd < 100; fd++)
		close(fd);
	repeat((void *)100000);
	maps = fopen("/proc/thread-self/maps", "r");
	while (maps && fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "pitrace-qemu") || sscanf(line, "%lx-%lx", &start, &end) != 2)
			continue;
		/* The first thread's ring starts within the first MiB. */
		for (unsigned long at = start + (1 << 20); at < start + (2 << 20); at += 8)
			*(volatile unsigned long *)at = at * 0x9e3779b97f4a7c15;
		puts("scribbled");
	}
	repeat((void *)1000000);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{ "threads", threads },	   { "forks", forks },	   { "fault", fault },
		{ "alarms", interrupted }, { "crash", crash },	   { "calls", calls },
		{ "endless", endless },	   { "rewrite", rewrite }, { "scribble", scribble },
		{ "long", run_long },
	};

	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++) {
		if (argc > 1 && strcmp(argv[1], modes[i].name) == 0)
			modes[i].run();
	}
	return 0;
}
