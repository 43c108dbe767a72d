// SPDX-License-Identifier: MIT
/* Each call of step() yields to main(), whose stack lies above, and then goes on to finish(). */
#include <ucontext.h>

#define ROUNDS 5

static ucontext_t scheduler, coroutine;
static char stack[1 << 16];

static void finish(void)
{
}

static void between(void)
{
}

static void step(void)
{
	swapcontext(&coroutine, &scheduler);
	finish();
}

static void task(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		step();
		between();
	}
}

int main(void)
{
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	coroutine.uc_link = &scheduler;
	makecontext(&coroutine, task, 0);
	for (int i = 0; i <= ROUNDS; i++)
		swapcontext(&scheduler, &coroutine);
	return 0;
}
