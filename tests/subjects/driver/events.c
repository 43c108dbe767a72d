// SPDX-License-Identifier: MIT
/* Calls with known results, a crash, and timers that outrun stepping. Trace `work`. */
#include "../hard/hard.h"

#include <stdbool.h>

#define ROUNDS 1500

static volatile long ticks, handler_rounds, cell;
static int ends[2];

static NOT_INLINED void work(void (*piece)(void))
{
	piece();
	cell = 0;
}

static NOT_INLINED void store_mark(void)
{
	cell = 2;
}

static void start_timer(long microseconds, bool repeats)
{
	const struct itimerval timer = { { 0, repeats * microseconds }, { 0, microseconds } };

	REQUIRE(!setitimer(ITIMER_REAL, &timer, NULL));
}

static void feed(int number __attribute__((unused)), siginfo_t *info __attribute__((unused)),
		 void *context __attribute__((unused)))
{
	REQUIRE(write(ends[1], "x", 1) == 1);
}

static void read_until_alarm(int flags)
{
	char byte;

	handle(SIGALRM, feed, flags);
	start_timer(200000, false);
	syscall(SYS_read, ends[0], &byte, 1);
}

static void make_calls(void)
{
	syscall(SYS_mmap, 1, 2, 3, 4, -5L, 4096);
	read_until_alarm(SA_RESTART);
	read_until_alarm(0);
}

static NOT_INLINED void calls(void)
{
	REQUIRE(!pipe(ends));
	work(make_calls);
	cell = 1;
}

static NOT_INLINED void store_badly(void)
{
	__asm__ volatile("movb $7, (%0)" : : "a"(0x1234L) : "memory");
}

static void crash(void)
{
	work(store_badly);
}

static void on_tick(int number __attribute__((unused)), siginfo_t *info __attribute__((unused)),
		    void *context __attribute__((unused)))
{
	for (long i = 0; i < handler_rounds; i++)
		ticks++;
}

static NOT_INLINED void compute(void)
{
	start_timer(1000, true);
	for (long i = 0; i < ROUNDS; i++)
		__atomic_fetch_add(&cell, 1, __ATOMIC_RELAXED);
	start_timer(0, false);
}

static void flood(long rounds)
{
	handler_rounds = rounds;
	handle(SIGALRM, on_tick, 0);
	work(compute);
	printf("%ld\n", ticks / rounds);
}

static void short_handlers(void)
{
	flood(1);
}

static void long_handlers(void)
{
	flood(200);
}

static ucontext_t contexts[3];

static void yield_to_neighbour(void)
{
	swapcontext(&contexts[1], &contexts[2]);
	store_mark();
}

static void lower_coroutine(void)
{
	work(yield_to_neighbour);
	store_mark();
}

/* The call of `work` is left for a stack just above its own, then for the first, and resumed. */
static void coroutines(void)
{
	static char stacks[2][16 * PAGE];

	for (int i = 1; i <= 2; i++) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack =
			(stack_t){ .ss_sp = stacks[i - 1], .ss_size = sizeof(*stacks) };
		contexts[i].uc_link = contexts;
		makecontext(&contexts[i], i == 1 ? lower_coroutine : store_mark, 0);
	}
	swapcontext(contexts, &contexts[1]);
	swapcontext(contexts, &contexts[1]);
}

/* Forty functions, named leaf0 to leaf39. */
ASSEMBLY(call_leaves,
	 ".altmacro\n"
	 ".macro leaf n; call leaf\\n; jmp 1f; .type leaf\\n, @function; leaf\\n: ret\n"
	 ".size leaf\\n, 1; 1:\n.endm\n"
	 "n = 0; .rept 40; leaf %n; n = n + 1; .endr; .noaltmacro; ret");

static void leaves(void)
{
	call_leaves(0, 0, 0);
}

MODES({ "coroutines", coroutines }, { "leaves", leaves }, { "calls", calls }, { "crash", crash },
      { "short-handlers", short_handlers }, { "long-handlers", long_handlers })
