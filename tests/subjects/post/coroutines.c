// SPDX-License-Identifier: MIT
/*
 * coroutines HOW: tasks that take turns on stacks of their own. Each task stops in the same place,
 * so only the stack tells them apart. HOW is how they switch:
 *
 *   context    swapcontext(), through a scheduler
 *   direct     swapcontext(), from task to task
 *   return     a switch written by hand that ends in ret
 *   jump       one that ends in an indirect jump, as Boost's does
 *   longjmp    setjmp() and longjmp(), as in QEMU; setcontext() only starts a task
 */
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#define FUNCTION __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("")
#define TASKS 3
#define TURNS 4
#define SCHEDULER TASKS
#define STACK_WORDS 8192
#define SAVED_REGISTERS 6

#define SWITCH(name, ending)                                                               \
	void name(uintptr_t **save, uintptr_t *resume);                                    \
	__asm__(".text\n.type " #name ", @function\n" #name ":\n"                          \
		"push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"       \
		"mov %rsp, (%rdi); mov %rsi, %rsp\n"                                       \
		"pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n" ending "\n" \
		".size " #name ", . - " #name)

SWITCH(switch_by_return, "ret");
SWITCH(switch_by_jump, "pop %rax; jmp *%rax");

static _Alignas(16) uintptr_t stacks[TASKS][STACK_WORDS];
static uintptr_t *stack_pointers[TASKS + 1];
static ucontext_t contexts[TASKS + 1];
static jmp_buf buffers[TASKS + 1], escape;
static bool has_waited[TASKS + 1];
static const char *how;
static int running = SCHEDULER, turns;

/* A longjmp() that stays on its stack, through a buffer that every task uses. */
FUNCTION void fail_and_recover(void)
{
	if (!_setjmp(escape))
		_longjmp(escape, 1);
}

FUNCTION void switch_by_longjmp(int last, int next)
{
	fail_and_recover();
	has_waited[last] = true;
	if (_setjmp(buffers[last]))
		return;
	if (has_waited[next])
		_longjmp(buffers[next], 1);
	setcontext(&contexts[next]);
}

FUNCTION void pass_to(int next)
{
	const int last = running;

	running = next;
	if (!strcmp(how, "return"))
		switch_by_return(&stack_pointers[last], stack_pointers[next]);
	else if (!strcmp(how, "jump"))
		switch_by_jump(&stack_pointers[last], stack_pointers[next]);
	else if (!strcmp(how, "longjmp"))
		switch_by_longjmp(last, next);
	else
		swapcontext(&contexts[last], &contexts[next]);
	NO_TAIL_CALL();
}

FUNCTION void mark(void)
{
	turns++;
}

FUNCTION void take_turn(void)
{
	const int goes_on = !strcmp(how, "direct") && turns < TASKS * TURNS;

	pass_to(goes_on ? (running + 1) % TASKS : SCHEDULER);
	mark();
	NO_TAIL_CALL();
}

FUNCTION void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		take_turn();
	NO_TAIL_CALL();
}

#define TASK(name, depth)               \
	FUNCTION void name(void)        \
	{                               \
		for (;;)                \
			descend(depth); \
	}

TASK(first_task, 0)
TASK(second_task, 0)
TASK(third_task, 2)

int main(int argc, char **argv)
{
	void (*const tasks[TASKS])(void) = { first_task, second_task, third_task };

	how = argv[argc - 1];
	for (int i = 0; i < TASKS; i++) {
		uintptr_t *start = &stacks[i][STACK_WORDS - 2];

		getcontext(&contexts[i]);
		contexts[i].uc_stack =
			(stack_t){ .ss_sp = stacks[i], .ss_size = sizeof(stacks[i]) };
		if (!strcmp(how, "return") || !strcmp(how, "jump"))
			*start = (uintptr_t)tasks[i];
		else
			makecontext(&contexts[i], tasks[i], 0);
		stack_pointers[i] = start - SAVED_REGISTERS;
	}
	for (int next = 0; turns < TASKS * TURNS; next = (next + 1) % TASKS)
		pass_to(next);
	mark();
	return 0;
}
