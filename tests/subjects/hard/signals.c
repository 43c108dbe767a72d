// SPDX-License-Identifier: MIT
/* Faults and asynchronous signals. */
#include "hard.h"

#include <setjmp.h>

/* The second instruction of each is two bytes long, and faults. */
ASSEMBLY(load, "mov $5, %eax; mov (%rdi), %eax; inc %eax; ret");
ASSEMBLY(illegal, "mov $5, %eax; ud2; inc %eax; ret");
ASSEMBLY(divide, "mov $5, %eax; div %edi; inc %eax; ret");
ASSEMBLY(unknown, "mov $5, %eax; .byte 0x0f, 0x04; inc %eax; ret");
ASSEMBLY(call_through, "call *%rdi; ret");
/* Spins until *first is second, and returns 0 if no register, flag or red-zone word changed. */
ASSEMBLY(spin, "mov $1, %eax; mov $2, %ecx; mov $3, %edx; mov $4, %r8d; mov $5, %r9d;"
	       "mov $6, %r10d; mov $7, %r11d; movq $8, -128(%rsp); movq $9, -8(%rsp);"
	       "1: stc; pause; mov (%rdi), %eax; jnc 2f; cmp %esi, %eax; jb 1b;"
	       "lea -44(%rcx, %rdx), %rax; add %r8, %rax; add %r9, %rax; add %r10, %rax;"
	       "add %r11, %rax; add -128(%rsp), %rax; add -8(%rsp), %rax; 2: ret");

static void skip_instruction(int number, siginfo_t *info, void *context)
{
	printf("signal %d at %llx about %p, eax %lld\n", number, REGISTER(context, RIP),
	       info->si_addr, REGISTER(context, RAX));
	REGISTER(context, RIP) += 2;
}

static void skipped(void)
{
	handle(SIGSEGV, skip_instruction, 0);
	handle(SIGILL, skip_instruction, 0);
	handle(SIGFPE, skip_instruction, 0);
	printf("%ld\n", load(16, 0, 0));
	printf("%ld\n", illegal(0, 0, 0));
	printf("%ld\n", divide(0, 0, 0));
	printf("%ld\n", unknown(0, 0, 0));
}

static void *page;

static NOT_INLINED void unprotect(int number __attribute__((unused)), siginfo_t *info,
				  void *context __attribute__((unused)))
{
	REQUIRE(info->si_addr == page);
	mprotect(page, PAGE, PROT_READ);
}

static void repaired(void)
{
	page = map_pages(1, PROT_NONE);
	handle(SIGSEGV, unprotect, 0);
	printf("%ld\n", load((long)page, 0, 0));
}

static sigjmp_buf escape;

static void jump_out(int number, siginfo_t *info, void *context)
{
	if (info->si_addr == page)
		printf("at the target: %d\n", REGISTER(context, RIP) == (long)page);
	siglongjmp(escape, number);
}

static NOT_INLINED int recurse(volatile const char *outer) /* NOLINT(misc-no-recursion) */
{
	volatile char frame[60000];

	frame[0] = *outer;
	return frame[0] ? recurse(frame) + frame[0] : 0;
}

static void escaped(void)
{
	stack_t stack = { .ss_sp = map_pages(16, PROT_READ | PROT_WRITE), .ss_size = 16 * PAGE };

	REQUIRE(!sigaltstack(&stack, NULL));
	handle(SIGSEGV, jump_out, SA_ONSTACK);
	page = map_pages(1, PROT_READ | PROT_WRITE);
	*(unsigned char *)page = 0xc3;
	if (!sigsetjmp(escape, 1))
		printf("ran data: %ld\n", call_through((long)page, 0, 0));
	if (!sigsetjmp(escape, 1))
		recurse("x");
	puts("overflow caught");
}

static volatile int ticks, strangers, off_stack;
static char alternate[65536];

static void arm(int microseconds)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = microseconds }, NULL);
}

static NOT_INLINED void on_tick(int number __attribute__((unused)),
				siginfo_t *info __attribute__((unused)), void *context)
{
	extern const char __executable_start[], etext[];
	const char *at = (const char *)REGISTER(context, RIP);
	const char *frame = __builtin_frame_address(0);

	strangers += at < __executable_start || at >= etext;
	off_stack += frame < alternate || frame >= alternate + sizeof(alternate);
	ticks++;
}

static void asynchronous(void)
{
	long changed = 0;

	REQUIRE(!sigaltstack(&(stack_t){ .ss_sp = alternate, .ss_size = sizeof(alternate) }, NULL));
	handle(SIGALRM, on_tick, SA_ONSTACK);
	for (int i = 1; i <= 20; i++) {
		usleep(3000); /* A tracer may hold the next tick back, while we would spin. */
		arm(i % 10 ? i : 200);
		changed |= spin((long)&ticks, i, 0);
	}
	printf("ticks %d, changed %ld, foreign addresses %d, off the stack %d\n", ticks, changed,
	       strangers, off_stack);
}

static int channel[2];

static void feed(int number __attribute__((unused)), siginfo_t *info __attribute__((unused)),
		 void *context __attribute__((unused)))
{
	REQUIRE(write(channel[1], "x", 1) == 1);
}

static void restarted(void)
{
	sigset_t alarm_only, none;
	char byte;

	REQUIRE(!pipe(channel));
	handle(SIGALRM, feed, SA_RESTART);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 100000 }, NULL);
	printf("read %zd\n", read(channel[0], &byte, 1));
	sigemptyset(&none);
	sigemptyset(&alarm_only);
	sigaddset(&alarm_only, SIGALRM);
	sigprocmask(SIG_BLOCK, &alarm_only, NULL);
	arm(200);
	printf("suspended %d\n", sigsuspend(&none));
	sigprocmask(SIG_BLOCK, NULL, &none);
	printf("blocked again %d\n", sigismember(&none, SIGALRM));
}

static volatile long received, sum;

static void on_queued(int number __attribute__((unused)), siginfo_t *info,
		      void *context __attribute__((unused)))
{
	sum = sum * 3 + info->si_value.sival_int + info->si_code;
	received++;
}

/* Real-time signals are counted, ordered and carry data. */
static void queued(void)
{
	pid_t parent = getpid(), child;

	handle(SIGRTMIN, on_queued, SA_RESTART);
	child = fork();
	for (int i = 0; !child; i++) {
		if (i == 30)
			_exit(0);
		REQUIRE(!sigqueue(parent, SIGRTMIN, (union sigval){ .sival_int = i }));
	}
	spin((long)&received, 30, 0);
	printf("%d %ld %ld\n", wait_status(child), received, sum);
}

static void stopped(void)
{
	pid_t child = fork();
	int status = 0;

	if (!child) {
		raise(SIGSTOP);
		_exit(access("continued", F_OK) ? 1 : 7);
	}
	REQUIRE(waitpid(child, &status, WUNTRACED) == child);
	usleep(100000);
	touch("continued");
	kill(child, SIGCONT);
	printf("%x %x\n", status, wait_status(child));
	unlink("continued");
}

static void crash(void)
{
	load(16, 0, 0);
}

MODES({ "skipped", skipped }, { "repaired", repaired }, { "escaped", escaped },
      { "asynchronous", asynchronous }, { "restarted", restarted }, { "queued", queued },
      { "stopped", stopped }, { "crash", crash })
