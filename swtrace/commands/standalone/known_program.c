// SPDX-License-Identifier: MIT
/*
 * The program that `swtrace doctor --self-test` traces. It has no C library, and its own stack, so
 * every run takes the same steps at the same addresses. It exits with 0 if its results are right.
 */
#include <asm/signal.h>
#include <asm/unistd.h>
#include <linux/mman.h>
#include <stdbool.h>

#include "swtrace/commands/known_program.h"

#define AREA_BYTES (192UL << 10)
#define SIGNALS 10

/* From arch/NAME/known_start.S. The last tries what is hard to trace on that architecture. */
long system_call(long a, long b, long c, long d, long e, long f, long number);
void return_from_signal(void);
bool try_hard_instructions(char *area, unsigned long size);

void known_main(void);

static volatile long *const mark = (long *)KNOWN_MARK;
static long atomic_count;

static void on_signal(int number)
{
	*mark = number;
}

static long climb(long depth)
{
	static long (*volatile const again)(long) = climb;

	*mark = depth;
	return depth > 1 ? again(depth - 1) + depth : depth;
}

static bool work(void)
{
	const struct {
		void (*handler)(int);
		unsigned long flags;
		void (*restorer)(void);
		unsigned long mask;
	} action = { on_signal, SA_RESTORER, return_from_signal, 0 };
	long pid = 0;

	if (system_call(KNOWN_MARK, AREA_BYTES, PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0, __NR_mmap) != KNOWN_MARK ||
	    system_call(SIGUSR1, (long)&action, 0, sizeof(action.mask), 0, 0, __NR_rt_sigaction))
		return false;
	for (int i = 0; i < SIGNALS; i++) {
		*mark = pid = system_call(0, 0, 0, 0, 0, 0, __NR_getpid);
		system_call(pid, SIGUSR1, 0, 0, 0, 0, __NR_kill);
		__atomic_fetch_add(&atomic_count, *mark == SIGUSR1, __ATOMIC_SEQ_CST);
	}

	const long depth = KNOWN_MARK_STORES - 2 * SIGNALS;

	return atomic_count == SIGNALS && climb(depth) == depth * (depth + 1) / 2 &&
	       try_hard_instructions((char *)KNOWN_MARK + 64, 16 << 10);
}

void known_main(void)
{
	system_call(!work(), 0, 0, 0, 0, 0, __NR_exit_group);
}
