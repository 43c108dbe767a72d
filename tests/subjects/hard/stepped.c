// SPDX-License-Identifier: MIT
/* Programs for the tests of single-stepping and of breakpoints. */
#include "hard.h"

#define THREADS 3
#define CALLS 150

/* Steps that begin in the frame of a system call, and a branch to itself. */
ASSEMBLY(after_calls, "mov $39, %eax; syscall; nop;"
		      "mov $39, %eax; syscall; pushf;"
		      "mov $39, %eax; syscall; popf;"
		      "mov $3, %ecx; 1: loop 1b; ret");

ASSEMBLY(novel, "popcnt (%rdi), %rax; xor %ecx, %ecx; jrcxz 1f; .fill 20, 1, 0xcc; 1: ret");

/* Returns its constant once *first is set. */
ASSEMBLY(patched, "1: cmpl $0, (%rdi); mov $1, %eax; je 1b; ret");

static void system_calls(void)
{
	after_calls(0, 0, 0);
}

static void unknown(void)
{
	long bits = 0xf0f;

	printf("%ld\n", novel((long)&bits, 0, 0));
}

/* Another process changes its code while it makes no system call. */
static void patched_from_outside(void)
{
	volatile int *flag =
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/mem", getpid());
	if (!fork()) {
		usleep(100000);
		REQUIRE(pwrite(open(path, O_WRONLY), "\2", 1, (off_t)patched + 4) == 1);
		usleep(10000);
		*flag = 1;
		_exit(0);
	}
	printf("%ld\n", patched((long)flag, 0, 0));
}

static NOT_INLINED void shared(void)
{
	__asm__ volatile("nop");
}

static void *call_shared(void *unused)
{
	for (int i = 0; i < CALLS; i++) {
		for (volatile int pause = 0; pause < 3000; pause++)
			continue;
		shared();
	}
	return unused;
}

/* The first thread ends early. */
static void crowd(void)
{
	pthread_t thread;

	shared();
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&thread, NULL, call_shared, NULL));
	pthread_exit(NULL);
}

static volatile long ticks;

static void tick(int number __attribute__((unused)))
{
	ticks++;
}

static void hurried(void)
{
	signal(SIGALRM, tick);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 20 }, { 0, 20 } }, NULL);
	for (volatile int i = 0; i < 1000; i++)
		if (i % 100 == 0)
			getppid();
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	puts(ticks ? "ticked" : "no tick");
}

/* Linux gives a fork up, and starts it again, whenever a signal is pending. */
static void hurried_fork(void)
{
	sigset_t mask;
	pid_t child;

	signal(SIGALRM, tick);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 20 }, { 0, 20 } }, NULL);
	child = fork();
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	sigprocmask(SIG_BLOCK, NULL, &mask);
	REQUIRE(!sigismember(&mask, SIGALRM));
	if (child)
		printf("status %d\n", wait_status(child));
}

static void long_tick(int number)
{
	for (volatile int i = 0; i < 50; i++)
		;
	tick(number);
}

/* The test sends it signals faster than a stepped handler can take them. */
static void prodded(void)
{
	signal(SIGURG, long_tick);
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	while (!ticks)
		;
	for (volatile int i = 0; i < 1000; i++) {
		const int before = ticks;

		/* Its own signal is never held back. */
		if (i % 100 == 0)
			REQUIRE(!kill(getpid(), SIGURG) && ticks > before);
	}
}

MODES({ "prodded", prodded }, { "fork", hurried_fork }, { "calls", system_calls },
      { "unknown", unknown }, { "patched", patched_from_outside }, { "crowd", crowd },
      { "hurried", hurried })
