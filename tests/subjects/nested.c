// SPDX-License-Identifier: MIT
/* Works three calls deep, after leaving other calls in unusual ways, and then crashes there. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>

#define FUNCTION __attribute__((noipa))

static volatile long sum;
static jmp_buf escape;
static ucontext_t caller, coroutine;
static char coroutine_stack[65536];

FUNCTION static void jump_out(void)
{
	longjmp(escape, 1);
}

FUNCTION static void on_signal(int number)
{
	sum += number;
}

FUNCTION static void suspend(void)
{
	swapcontext(&coroutine, &caller);
	sum++;
}

FUNCTION static void inner(long rounds, volatile int *nowhere)
{
	for (long i = 0; i < rounds; i++)
		sum += i;
	*nowhere = 1;
}

FUNCTION static void middle(long rounds)
{
	if (!setjmp(escape))
		jump_out();
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	getcontext(&coroutine);
	coroutine.uc_stack =
		(stack_t){ .ss_sp = coroutine_stack, .ss_size = sizeof(coroutine_stack) };
	makecontext(&coroutine, suspend, 0);
	swapcontext(&caller, &coroutine);
	inner(rounds, (int *)0xdead0);
	sum++;
}

FUNCTION static void outer(long rounds)
{
	middle(rounds);
	sum++;
}

int main(int argc, char **argv)
{
	outer(argc > 1 ? atol(argv[1]) : 0);
	return 0;
}
