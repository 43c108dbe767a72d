// SPDX-License-Identifier: MIT
/* Programs that limit, lock or claim their own memory, or that have their code changed. */
#include "hard.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/rseq.h>

#define ROUNDS 3000000
#define BELOW_PROGRAM (1UL << 30)
#define ADDITIONS 100

extern char __executable_start[];

ASSEMBLY(answer, "mov $1, %eax; ret");
/* Adds one to *first in a restartable sequence, whose descriptor's address is at `third`. */
ASSEMBLY(add_restartably,
	 "0: mov (%rdx), %rax; mov %rax, 8(%rsi);"
	 "1: mov (%rdi), %r8; mov $20000000, %ecx; 5: dec %ecx; jnz 5b; inc %r8; mov %r8, (%rdi);"
	 "2: mov $0, %eax; ret; .long 0x53053053;"
	 "3: mov $1, %eax; ret;"
	 ".pushsection .data; .balign 32; 4: .long 0, 0; .quad 1b, 2b - 1b, 3b;"
	 ".globl descriptor; descriptor: .quad 4b; .popsection");
extern long descriptor;

/* Far too long to step. */
static NOT_INLINED void compute(void)
{
	volatile unsigned long value = 1;

	for (long i = 0; i < ROUNDS; i++)
		value = value * 3 + i;
	printf("%lx\n", value);
}

/* The kilobytes that are locked in mappings of the tracer's. */
static long foreign_locked(void)
{
	FILE *maps = fopen("/proc/self/smaps", "r");
	long total = 0, size = 0;
	char line[PAGE];

	for (int foreign = 0; fgets(line, sizeof(line), maps);) {
		if (strchr(line, '-') && strchr(line, '-') < strchr(line, ' '))
			foreign = strstr(line, "/memfd:") != NULL;
		if (!strncmp(line, "Size:", 5))
			size = strtol(line + 5, NULL, 10);
		if (foreign && !strncmp(line, "VmFlags:", 8) && strstr(line, " lo"))
			total += size;
	}
	fclose(maps);
	return total;
}

static void locked(void)
{
	REQUIRE(!mlockall(MCL_CURRENT | MCL_FUTURE));
	compute();
	printf("%ld\n", foreign_locked());
}

static void claim(int flags)
{
	char *start = __executable_start - BELOW_PROGRAM;

	compute();
	REQUIRE(mmap(start, BELOW_PROGRAM, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0) == start);
	compute();
	for (size_t at = 0; at < BELOW_PROGRAM; at += 16 << 20)
		REQUIRE(!start[at]);
}

static void hinted(void)
{
	claim(0);
}

static void fixed(void)
{
	claim(MAP_FIXED);
}

static void exclusive(void)
{
	claim(MAP_FIXED_NOREPLACE);
}

static void install(struct sock_filter *rules, unsigned short count)
{
	REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
		!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ count, rules }));
}

static void without_futex(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	install(rules, sizeof(rules) / sizeof(*rules));
	compute();
}

/* Allows calls only from the program's own code, which is linked statically. */
static void own_calls_only(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, instruction_pointer) + 4),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	install(rules, sizeof(rules) / sizeof(*rules));
	compute();
}

static void on_trapped_call(int number, siginfo_t *info, void *context)
{
	printf("%d %d\n", number, info->si_call_addr == (void *)REGISTER(context, RIP));
}

static void trapped_call(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	handle(SIGSYS, on_trapped_call, 0);
	install(rules, sizeof(rules) / sizeof(*rules));
	getppid();
	compute();
}

static void without_clock(void)
{
	REQUIRE(!prctl(PR_SET_TSC, PR_TSC_SIGSEGV));
	compute();
}

static volatile long ticks;

static void on_tick(int number, siginfo_t *info, void *context)
{
	ticks += number && info && context;
}

static void hurried(void)
{
	sigset_t blocked;

	handle(SIGALRM, on_tick, SA_RESTART);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 50 }, { 0, 50 } }, NULL);
	while (ticks < 20)
		REQUIRE(!sigprocmask(SIG_BLOCK, NULL, &blocked) && !sigismember(&blocked, SIGALRM));
	compute();
}

static void change_answer(int file, off_t offset)
{
	long before = answer(0, 0, 0);
	pid_t child = fork();

	if (!child)
		_exit(pwrite(file, "\2", 1, offset + 1) != 1);
	REQUIRE(!wait_status(child));
	printf("%ld %ld\n", before, answer(0, 0, 0));
	compute();
}

static void changed_through_memory(void)
{
	change_answer(open("/proc/self/mem", O_WRONLY), (off_t)answer);
}

static void changed_through_file(void)
{
	int file = open("code", O_RDWR | O_CREAT | O_TRUNC, 0600);
	long (*function)(void), before;
	pid_t child;

	REQUIRE(write(file, answer, answer_end - (const char *)answer) > 0);
	function = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
	before = function();
	child = fork();
	if (!child)
		_exit(pwrite(file, "\2", 1, 1) != 1);
	REQUIRE(!wait_status(child));
	printf("%ld %ld\n", before, function());
	compute();
}

/* A signal in the middle of the sequence must abort it. */
static void restartable(void)
{
	long total = 0, aborted = 0;

	REQUIRE(__rseq_size);
	handle(SIGALRM, on_tick, 0);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 3000 }, { 0, 3000 } }, NULL);
	for (int i = 0; i < ADDITIONS && !aborted; i++)
		aborted = add_restartably((long)&total,
					  (long)__builtin_thread_pointer() + __rseq_offset,
					  (long)&descriptor);
	printf("%ld\n", aborted);
	compute();
}

static void *sleep_in_read(void *pipe_end)
{
	char byte;

	REQUIRE(read((int)(long)pipe_end, &byte, 1) == 1);
	return NULL;
}

/* One thread sleeps and one computes, until a line comes. */
static void half_asleep(void)
{
	pthread_t sleeper;
	int ends[2];
	char line[8];

	REQUIRE(!pipe(ends) && !fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK));
	puts("ready");
	while (read(STDIN_FILENO, line, sizeof(line)) <= 0)
		usleep(1000);
	pthread_create(&sleeper, NULL, sleep_in_read, (void *)(long)ends[0]);
	puts("asleep");
	while (read(STDIN_FILENO, line, sizeof(line)) <= 0)
		for (volatile int i = 0; i < 100000; i++)
			continue;
	REQUIRE(write(ends[1], "", 1) == 1 && !pthread_join(sleeper, NULL));
	puts("done");
}

MODES({ "compute", compute }, { "locked", locked }, { "hinted", hinted }, { "fixed", fixed },
      { "exclusive", exclusive }, { "without-futex", without_futex },
      { "own-calls-only", own_calls_only }, { "trapped-call", trapped_call },
      { "without-clock", without_clock }, { "hurried", hurried },
      { "changed-memory", changed_through_memory }, { "changed-file", changed_through_file },
      { "restartable", restartable }, { "half-asleep", half_asleep })
