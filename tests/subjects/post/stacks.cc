// SPDX-License-Identifier: MIT
// Each case calls a marker from a stack that the tests know.
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION extern "C" __attribute__((noipa))
// Keeps the call before it from becoming a tail call.
#define KEEP() asm volatile("" ::: "memory")
#define MARKER(name)         \
	FUNCTION void name() \
	{                    \
		KEEP();      \
	}

MARKER(mark_tail)
MARKER(mark_pointer)
MARKER(mark_longjmp)
MARKER(mark_recursion)
MARKER(mark_catch)
MARKER(mark_destructor)
MARKER(mark_handler)
MARKER(mark_after_signal)
MARKER(mark_siglongjmp)
MARKER(mark_coroutine)
MARKER(mark_child)
MARKER(mark_end)

static jmp_buf jump;
static sigjmp_buf signal_jump;
static ucontext_t outer, inner;
static void (*volatile pointer)() = mark_pointer;

FUNCTION void tail_caller()
{
	mark_tail();
}

FUNCTION void by_pointer()
{
	pointer();
	KEEP();
}

FUNCTION void dive(int depth)
{
	if (depth > 0)
		dive(depth - 1);
	else if (!depth)
		longjmp(jump, 1);
	KEEP();
}

FUNCTION void jumps()
{
	if (!setjmp(jump))
		dive(5);
	mark_longjmp();
	KEEP();
}

// Jumps from the fourth level of itself to the second.
FUNCTION void recurse(int level)
{
	if (level == 2 && setjmp(jump))
		mark_recursion();
	else if (level == 4)
		longjmp(jump, 1);
	else
		recurse(level + 1);
	KEEP();
}

struct guard {
	__attribute__((always_inline)) ~guard()
	{
		mark_destructor();
	}
};

FUNCTION void thrower()
{
	throw 1;
}

FUNCTION void guarded()
{
	guard held;

	thrower();
}

FUNCTION void catcher()
{
	try {
		guarded();
	} catch (int) {
		mark_catch();
	}
}

FUNCTION void handler(int number)
{
	if (number == SIGUSR2)
		siglongjmp(signal_jump, 1);
	mark_handler();
	KEEP();
}

FUNCTION void signals()
{
	signal(SIGUSR1, handler);
	signal(SIGUSR2, handler);
	kill(getpid(), SIGUSR1);
	mark_after_signal();
	if (!sigsetjmp(signal_jump, 1))
		kill(getpid(), SIGUSR2);
	mark_siglongjmp();
	KEEP();
}

FUNCTION void coroutine()
{
	for (;;)
		swapcontext(&inner, &outer);
}

FUNCTION void switches()
{
	static char stack[65536];

	getcontext(&inner);
	inner.uc_stack.ss_sp = stack;
	inner.uc_stack.ss_size = sizeof(stack);
	makecontext(&inner, coroutine, 0);
	for (int i = 0; i < 3; i++)
		swapcontext(&outer, &inner);
	mark_coroutine();
	KEEP();
}

FUNCTION void forks()
{
	if (!fork()) {
		mark_child();
		_exit(0);
	}
	wait(nullptr);
	KEEP();
}

FUNCTION void cases()
{
	tail_caller();
	by_pointer();
	jumps();
	recurse(1);
	catcher();
	signals();
	switches();
	forks();
	mark_end();
	KEEP();
}

int main()
{
	// The first throw sorts the unwind tables, which is long to step through.
	catcher();
	cases();
	return 0;
}
