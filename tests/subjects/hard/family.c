// SPDX-License-Identifier: MIT
/* Every way to start and end processes and threads. */
#include "hard.h"

#include <setjmp.h>
#include <spawn.h>

#define THREADS 4

/* Counts down from `first`, in 2 * first + 1 instructions. */
ASSEMBLY(count_down, "1: dec %rdi; jnz 1b; ret");
ASSEMBLY(add_locked, "1: lock incq (%rdi); dec %rsi; jnz 1b; ret");

static char *const leaf_command[] = { "family", "leaf", NULL };

static void leaf(void)
{
	count_down(30, 0, 0);
	exit(3);
}

static void children(void)
{
	char *const no_environment[] = { NULL };
	pid_t child = fork();

	if (!child) {
		count_down(10, 0, 0);
		_exit(1);
	}
	printf("fork %x\n", wait_status(child));
	child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
	if (!child) {
		count_down(20, 0, 0); /* NOLINT(clang-analyzer-unix.Vfork) */
		_exit(2);
	}
	printf("vfork %x\n", wait_status(child));
	REQUIRE(!posix_spawn(&child, "/proc/self/exe", NULL, NULL, leaf_command, no_environment));
	printf("spawn %x\n", wait_status(child));
	printf("missing %d\n",
	       posix_spawn(&child, "/missing", NULL, NULL, leaf_command, no_environment));
	count_down(40, 0, 0);
	printf("no more children %d\n", wait(NULL));
}

static void *replace_program(void *unused)
{
	count_down(10, 0, 0);
	execv("/proc/self/exe", leaf_command);
	return unused;
}

static void in_thread(void *(*body)(void *))
{
	pthread_t thread;

	REQUIRE(!pthread_create(&thread, NULL, body, NULL));
}

static void exec_in_thread(void)
{
	in_thread(replace_program);
	pause();
}

static void *end_process(void *unused __attribute__((unused)))
{
	usleep(50000);
	count_down(10, 0, 0);
	exit(4);
}

static void exit_in_thread(void)
{
	in_thread(end_process);
	pause();
}

static void leader_leaves(void)
{
	in_thread(end_process);
	syscall(SYS_exit, 0);
}

static void orphan(void)
{
	if (fork())
		return;
	usleep(200000);
	count_down(10, 0, 0);
}

long total;

static void *add_many(void *unused)
{
	add_locked((long)&total, 500, 0);
	return unused;
}

static NOT_INLINED void run_threads(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, add_many, NULL));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void threads(void)
{
	run_threads();
	count_down(10, 0, 0);
	printf("%ld\n", total);
}

#define CROWD 100

static pthread_barrier_t everyone;

static void *join_crowd(void *unused)
{
	pthread_barrier_wait(&everyone);
	count_down(10, 0, 0);
	pthread_barrier_wait(&everyone);
	return unused;
}

static NOT_INLINED void crowd(void)
{
	pthread_t members[CROWD];

	pthread_barrier_init(&everyone, NULL, CROWD);
	for (int i = 0; i < CROWD; i++)
		REQUIRE(!pthread_create(&members[i], NULL, join_crowd, NULL));
	for (int i = 0; i < CROWD; i++)
		pthread_join(members[i], NULL);
}

static jmp_buf escape;

static NOT_INLINED void leap(int really)
{
	count_down(5, 0, 0);
	if (really)
		longjmp(escape, 1);
}

static void leaps(void)
{
	if (!setjmp(escape))
		leap(1);
	add_locked((long)&total, 500, 0);
	leap(0);
	add_locked((long)&total, 500, 0);
}

static void exec_32_bits(void)
{
	execlp("narrow", "narrow", NULL);
}

MODES({ "crowd", crowd }, { "leaps", leaps }, { "leaf", leaf }, { "children", children },
      { "exec", exec_in_thread }, { "exit", exit_in_thread }, { "leader", leader_leaves },
      { "orphan", orphan }, { "threads", threads }, { "narrow", exec_32_bits })
