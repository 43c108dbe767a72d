// SPDX-License-Identifier: MIT
/* What servers do: many system calls, many threads, and small functions that run often. */
#include "hard.h"

#include <sys/resource.h>

#define CALLS 20000
#define CROWD 300
#define TICKETS 20000
#define TURNS 200
#define SIGNALS 400
#define COROUTINE_STACK (32 << 10)

/* A call that returns at once, then a count of those that have. */
ASSEMBLY(call_and_count, "mov $8, %eax; mov %rdi, %r8; mov $-1, %rdi; syscall; incq (%r8); ret");
/* Draws a ticket from the counter at `first`. */
ASSEMBLY(draw, "mov $1, %eax; lock xadd %rax, (%rdi); ret");
/* Waits, with plain loads, until *first is `second`, works for 3,000 instructions, passes it on. */
ASSEMBLY(take_turn, "1: cmp %rsi, (%rdi); je 2f; mov $24, %eax; syscall; jmp 1b;"
		    "2: mov $1500, %ecx; 3: dec %ecx; jnz 3b;"
		    "inc %rsi; mov $1500, %ecx; 4: dec %ecx; jnz 4b; mov %rsi, (%rdi); ret");

/* A thread sleeps at each stop, and each time that it has to wait for the tracer. */
static long sleeps(void)
{
	struct rusage usage;

	REQUIRE(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_nvcsw;
}

static void many_calls(void)
{
	long made = 0, before = sleeps();

	while (made < CALLS)
		call_and_count((long)&made, made, 7);
	printf("%ld\n", sleeps() - before);
}

static volatile int handled;

static void on_signal(int number, siginfo_t *info, void *context)
{
	extern const char __executable_start[], etext[];
	const char *pc = (const char *)REGISTER(context, RIP);

	REQUIRE(number == info->si_signo && pc >= __executable_start && pc < etext);
	handled++;
}

/* The signals come just before, during and just after calls. */
static void pestered_calls(void)
{
	pid_t parent = getpid(), child;
	long made = 0;

	handle(SIGUSR1, on_signal, SA_RESTART);
	child = fork();
	/* NOLINTNEXTLINE(bugprone-infinite-loop): the parent kills the child. */
	for (unsigned int i = 0; !child; i++) {
		kill(parent, i % 2 ? SIGUSR1 : SIGURG);
		usleep(i * 37 % 200);
	}
	while (handled < SIGNALS && made < 3 * CALLS)
		call_and_count((long)&made, made, 7);
	kill(child, SIGKILL);
	wait_status(child);
	printf("%ld %d\n", made, handled);
}

static pthread_barrier_t gate;

static void in_threads(long count, void *(*work)(void *))
{
	pthread_t threads[CROWD];

	pthread_barrier_init(&gate, NULL, count);
	for (long i = 0; i < count; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, work, (void *)i));
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static NOT_INLINED void leaf(void)
{
	__asm__ volatile("nop");
}

static long most_sleeps;

static void *work_in_crowd(void *unused)
{
	long before;

	pthread_barrier_wait(&gate);
	before = sleeps();
	for (int i = 0; i < 1000; i++)
		leaf();
	if (sleeps() - before > 1000)
		most_sleeps = sleeps() - before;
	pthread_barrier_wait(&gate);
	return unused;
}

static void crowd(void)
{
	in_threads(CROWD, work_in_crowd);
	printf("%ld\n", most_sleeps);
}

static long counter;
static char owners[2 * TICKETS + 1];

static void *draw_tickets(void *number)
{
	pthread_barrier_wait(&gate);
	for (int i = 0; i < TICKETS; i++) {
		owners[draw((long)&counter, 0, 0)] = number ? 'b' : 'a';
		if (i % 100 == 0)
			sched_yield();
	}
	return NULL;
}

static void tickets(void)
{
	in_threads(2, draw_tickets);
	puts(owners);
}

static void *take_turns(void *number)
{
	for (long turn = (long)number; turn < TURNS; turn += 2)
		take_turn((long)&counter, turn, 0);
	return NULL;
}

static void turns(void)
{
	in_threads(2, take_turns);
}

static NOT_INLINED void middle(void)
{
	leaf();
	__asm__ volatile("");
}

/* The same stack pointer and the same caller: only an outer frame tells the two apart. */
static NOT_INLINED void left(void)
{
	middle();
	__asm__ volatile("");
}

static NOT_INLINED void right(void)
{
	middle();
	__asm__ volatile("nop");
}

static void small_function(void)
{
	long before = sleeps();

	for (int i = 0; i < CALLS; i++)
		(i < CALLS / 4 ? left : right)();
	printf("%ld\n", sleeps() - before);
}

static ucontext_t home, lower, upper;

static NOT_INLINED void yielding(void)
{
	swapcontext(&lower, &upper);
	leaf();
}

static void run_lower(void)
{
	yielding();
	leaf();
}

static void run_upper(void)
{
	for (;;)
		swapcontext(&upper, &lower);
}

/* A call on one stack waits while code on the next stack, in the same mapping, returns. */
static void coroutines(void)
{
	char *stacks = map_pages(2 * COROUTINE_STACK / PAGE, PROT_READ | PROT_WRITE);

	getcontext(&lower);
	getcontext(&upper);
	lower.uc_stack = (stack_t){ stacks, 0, COROUTINE_STACK };
	upper.uc_stack = (stack_t){ stacks + COROUTINE_STACK, 0, COROUTINE_STACK };
	lower.uc_link = &home;
	makecontext(&lower, run_lower, 0);
	makecontext(&upper, run_upper, 0);
	swapcontext(&home, &lower);
}

MODES({ "calls", many_calls }, { "pestered", pestered_calls }, { "crowd", crowd },
      { "tickets", tickets }, { "turns", turns }, { "small", small_function },
      { "coroutines", coroutines })
