/* SPDX-License-Identifier: MIT */
/* busy MODE MILLISECONDS: spends CPU time in a way that profilers find hard. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "spin.h"

static long length;
static char **arguments;
static volatile long sink;

FUNCTION static long hot(long milliseconds)
{
	return spin(milliseconds);
}

#define CALLER(name)                                 \
	FUNCTION static long name(long milliseconds) \
	{                                            \
		long used = hot(milliseconds);       \
                                                     \
		sink += sizeof(#name) + __LINE__;    \
		return used;                         \
	}
CALLER(sixty)
CALLER(thirty)
CALLER(ten)
CALLER(early)
CALLER(late)

static void split(void)
{
	long used[3] = { 0 };

	for (long done = 0; done < length; done += 100) {
		used[0] += sixty(60);
		used[1] += thirty(30);
		used[2] += ten(10);
	}
	printf("sixty %ld\nthirty %ld\nten %ld\n", used[0], used[1], used[2]);
}

static void phases(void)
{
	printf("early %ld\n", early(length / 2));
	printf("late %ld\n", late(length / 2));
}

FUNCTION static void *in_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	printf("thirty %ld\n", thirty(length));
	return unused;
}

static void family(void)
{
	pthread_t thread;

	if (!fork()) {
		printf("ten %ld\n", ten(length));
		exit(0);
	}
	pthread_create(&thread, NULL, in_thread, NULL);
	printf("sixty %ld\n", sixty(length));
	pthread_join(thread, NULL);
	wait(NULL);
}

/* Has a second thread by the time that it says "ready", and starts work on any input. */
static void *await_input(void *unused)
{
	puts("ready");
	fflush(stdout);
	getchar();
	return in_thread(unused);
}

static void attached(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, await_input, NULL);
	pthread_join(thread, NULL);
	family();
}

FUNCTION static void big_frame(long bytes)
{
	volatile char *room = alloca(bytes);

	for (long i = 0; i < bytes; i += 1024)
		room[i] = 1;
	hot(length);
	room[0] = 0;
}

static void frame(void)
{
	big_frame(strtol(arguments[0], NULL, 10) << 10);
	NO_TAIL_CALL();
}

FUNCTION static void descend(long depth)
{
	if (depth)
		descend(depth - 1);
	else
		hot(length);
	NO_TAIL_CALL();
}

static void deep(void)
{
	descend(strtol(arguments[0], NULL, 10));
}

FUNCTION static void handler(int signal)
{
	hot(length);
	sink += signal;
}

FUNCTION static void interrupted(int flags)
{
	stack_t other = { .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };

	sigaltstack(&other, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

static void in_handler(void)
{
	interrupted(0);
}

static void on_other_stack(void)
{
	interrupted(SA_ONSTACK);
}

FUNCTION static void read_clock(void)
{
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < length * 1000)
		for (int i = 0; i < 20000; i++)
			sink += microseconds(CLOCK_MONOTONIC);
}

FUNCTION static void call_kernel(void)
{
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < length * 1000)
		for (int i = 0; i < 1000; i++)
			syscall(SYS_getppid);
}

FUNCTION static void in_coroutine(void)
{
	hot(length);
	NO_TAIL_CALL();
}

static void coroutine(void)
{
	ucontext_t outer, inner;

	getcontext(&inner);
	inner.uc_stack = (stack_t){ .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };
	inner.uc_link = &outer;
	makecontext(&inner, in_coroutine, 0);
	swapcontext(&outer, &inner);
}

/* A loop with a frame pointer and no unwind table, named as a JIT compiler would. */
FUNCTION static void generated(void)
{
	static const unsigned char loop[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
					      0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];
	FILE *map;

	memcpy(code, loop, sizeof(loop));
	/* With a further argument it clears the frame pointer and leaves by a jump: a dead end. */
	if (arguments[0])
		memcpy(code, "\x55\x31\xed\x90\x48\xff\xcf\x75\xfb\x5d\x58\xff\xe0", 13);
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < length * 1000)
		((void (*)(long))code)(1000000);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	fprintf(map, "%p 40 stale\r\n\r\nnonsense\n  %p\t0x40  JS:*a <b>;c  \r\n", code, code);
	fclose(map);
	puts(path);
}

static void libraries(void)
{
	for (char **path = arguments; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);
		long (*work)(long) = dlsym(library, "work");

		printf("%p %ld\n", work, work(length));
		dlclose(library);
	}
}

/* Its file is gone before anyone has asked for a name. */
static void vanish(void)
{
	void *library = dlopen(arguments[0], RTLD_NOW);

	/* Only its memory has the library now, which Yama would hide. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	unlink(arguments[0]);
	unlink(arguments[-3]);
	puts("ready");
	fflush(stdout);
	getchar();
	sixty(length);
	((long (*)(long))dlsym(library, "work"))(length);
	NO_TAIL_CALL();
}

FUNCTION static void touch(long pages)
{
	long page = getpagesize();
	char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);

	madvise(memory, pages * page, MADV_NOHUGEPAGE);
	for (long i = 0; i < pages; i++)
		memory[i * page] = 1;
}

static void faults(void)
{
	touch(length);
	NO_TAIL_CALL();
}

int main(int count, char **words)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{ "split", split },	    { "phases", phases },
		{ "family", family },	    { "attached", attached },
		{ "frame", frame },	    { "deep", deep },
		{ "signal", in_handler },   { "altstack", on_other_stack },
		{ "vdso", read_clock },	    { "kernel", call_kernel },
		{ "coroutine", coroutine }, { "jit", generated },
		{ "libraries", libraries }, { "vanish", vanish },
		{ "faults", faults },
	};

	for (size_t i = 0; count > 2 && i < sizeof(modes) / sizeof(*modes); i++) {
		if (strcmp(words[1], modes[i].name) != 0)
			continue;
		length = strtol(words[2], NULL, 10);
		arguments = words + 3;
		modes[i].run();
		return 0;
	}
	return 2;
}
