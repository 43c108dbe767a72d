// SPDX-License-Identifier: MIT
/* Works until a file named stop exists, checking its own results, and says if it is still traced.
 */
#include "hard.h"

#define BATCH 500
#define CROWD 300

/* Returns the sum of 1 to `first`, with loads, stores and calls. */
ASSEMBLY(sum_to, "xor %eax, %eax; 1: push %rdi; call 2f; pop %rdi; dec %rdi; jnz 1b; ret;"
		 "2: add 8(%rsp), %rax; ret");

static int pause_microseconds;

static void *work(void *unused)
{
	while (access("stop", F_OK)) {
		REQUIRE(sum_to(BATCH, 0, 0) == BATCH * (BATCH + 1) / 2);
		if (pause_microseconds)
			usleep(pause_microseconds);
	}
	return unused;
}

static void announce(void)
{
	FILE *file = fopen("pid.new", "w");

	REQUIRE(file && fprintf(file, "%d\n", getpid()) > 0 && !fclose(file));
	REQUIRE(!rename("pid.new", "pid"));
}

static void conclude(void)
{
	char status[PAGE] = "";

	REQUIRE(read(open("/proc/self/status", O_RDONLY), status, sizeof(status) - 1) > 0);
	REQUIRE(strstr(status, "SigBlk:\t0000000000000000\n"));
	puts(strstr(status, "TracerPid:\t0\n") ? "untraced" : "traced");
}

static void busy(void)
{
	announce();
	work(NULL);
	conclude();
}

static void paced(void)
{
	pause_microseconds = 20000;
	busy();
}

static void work_in_threads(int others)
{
	pthread_t threads[CROWD];

	for (int i = 0; i < others; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, work, NULL));
	announce();
	work(NULL);
	for (int i = 0; i < others; i++)
		pthread_join(threads[i], NULL);
	conclude();
}

static void two_threads(void)
{
	work_in_threads(1);
}

/* Busy, but leaving the machine to others. */
static void crowd(void)
{
	REQUIRE(!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }));
	work_in_threads(CROWD - 1);
}

static void add_up(int number __attribute__((unused)), siginfo_t *info __attribute__((unused)),
		   void *context __attribute__((unused)))
{
	REQUIRE(sum_to(10, 0, 0) == 55);
}

static void *add_up_often(void *unused)
{
	for (int i = 0; i < 200; i++)
		REQUIRE(sum_to(BATCH, 0, 0) == BATCH * (BATCH + 1) / 2);
	return unused;
}

/* Threads, children and signals all the time. */
static void restless(void)
{
	handle(SIGALRM, add_up, SA_RESTART);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 20000 }, { 0, 20000 } }, NULL);
	announce();
	while (access("stop", F_OK)) {
		pid_t child = fork();
		pthread_t thread;

		if (!child)
			_exit(add_up_often(NULL) != NULL);
		REQUIRE(!pthread_create(&thread, NULL, add_up_often, NULL));
		add_up_often(NULL);
		pthread_join(thread, NULL);
		REQUIRE(wait_status(child) == 0);
	}
	conclude();
}

ASSEMBLY(load, "mov (%rdi), %rax; ret");

static void skip_load(int number __attribute__((unused)), siginfo_t *info __attribute__((unused)),
		      void *context)
{
	REQUIRE(REGISTER(context, RIP) == (greg_t)load);
	REGISTER(context, RIP) += 3;
}

/* As a Java machine does, it relies on the address at which each fault comes. */
static void faulting(void)
{
	handle(SIGSEGV, skip_load, 0);
	announce();
	while (access("stop", F_OK))
		for (int i = 0; i < BATCH; i++)
			load(0, 0, 0);
	conclude();
}

MODES({ "faults", faulting }, { "restless", restless }, { "busy", busy }, { "paced", paced },
      { "threads", two_threads }, { "crowd", crowd })
