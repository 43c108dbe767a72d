// SPDX-License-Identifier: MIT
/* The trap flag and SIGTRAP, which stepping tracers use for themselves. */
#include "hard.h"

ASSEMBLY(read_flags, "pushfq; mov (%rsp), %rax; popfq; pushfw; popw %dx; or %dx, %ax; ret");
ASSEMBLY(flags_of_syscall, "mov $39, %eax; syscall; mov %r11, %rax; ret");
ASSEMBLY(breakpoint, "nop; int3; nop; ret");
ASSEMBLY(step_self, "pushfq; orq $0x100, (%rsp); popfq; nop; nop; nop;"
		    "pushfq; andq $~0x100, (%rsp); popfq; ret");

static void flags(void)
{
	long seen = 0;

	for (int i = 0; i < 50; i++)
		seen |= read_flags(0, 0, 0) | flags_of_syscall(0, 0, 0);
	printf("trap flag %ld\n", seen & TRAP_FLAG);
}

static struct {
	int code;
	long long address, flags;
} traps[64];
static volatile int trap_count;

static void on_trap(int number __attribute__((unused)), siginfo_t *info, void *context)
{
	REQUIRE(trap_count < 64);
	traps[trap_count].code = info->si_code;
	traps[trap_count].address = REGISTER(context, RIP);
	traps[trap_count++].flags = REGISTER(context, EFL) & TRAP_FLAG;
}

static void print_traps(void)
{
	for (int i = 0; i < trap_count; i++)
		printf("code %d at %llx flag %llx\n", traps[i].code, traps[i].address,
		       traps[i].flags);
}

static void own_breakpoint(void)
{
	handle(SIGTRAP, on_trap, 0);
	breakpoint(0, 0, 0);
	breakpoint(0, 0, 0);
	raise(SIGTRAP);
	print_traps();
}

static void own_stepping(void)
{
	handle(SIGTRAP, on_trap, 0);
	step_self(0, 0, 0);
	print_traps();
}

/* The kernel resets a blocked or ignored SIGTRAP when it has to force one. */
static void masked(void)
{
	struct sigaction action;
	sigset_t all, now;

	handle(SIGTRAP, on_trap, 0);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	raise(SIGTRAP);
	sigprocmask(SIG_BLOCK, NULL, &now);
	sigaction(SIGTRAP, NULL, &action);
	printf("blocked %d handled %d taken %d\n", sigismember(&now, SIGTRAP),
	       action.sa_sigaction == on_trap, trap_count);
	sigprocmask(SIG_UNBLOCK, &all, NULL);
	printf("taken %d\n", trap_count);
	signal(SIGTRAP, SIG_IGN);
	raise(SIGTRAP);
	sigaction(SIGTRAP, NULL, &action);
	printf("ignored %d\n", action.sa_handler == SIG_IGN);
}

static void unhandled(void)
{
	breakpoint(0, 0, 0);
}

MODES({ "flags", flags }, { "breakpoint", own_breakpoint }, { "stepping", own_stepping },
      { "masked", masked }, { "unhandled", unhandled })
