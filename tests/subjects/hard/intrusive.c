// SPDX-License-Identifier: MIT
/* Programs that use, inspect or restrict what a tracer inside them might want for itself. */
#include "hard.h"

#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

long cells[4] = { 10, 11, 12, 13 };

ASSEMBLY(load_gs, "mov %gs:8(, %rdi, 8), %rax; ret");
ASSEMBLY(own_address, "call 1f; 1: pop %rax; lea 1b(%rip), %rdx; sub %rdx, %rax;"
		      "movzbl (%rdx), %edx; add %rdx, %rax; ret");
ASSEMBLY(syscall_address, "mov $39, %eax; syscall; mov %rcx, %rax; ret");
ASSEMBLY(no_stack, "mov %rsp, %rdx; xor %esp, %esp; lea 2f(%rip), %rax;"
		   "1: jmp *%rax; 2: dec %rdi; jnz 1b; mov %rdx, %rsp; mov %rdi, %rax; ret");
ASSEMBLY(redirect_return,
	 "call 1f; mov $1, %eax; ret; 1: lea 2f(%rip), %rax; mov %rax, (%rsp); ret;"
	 "2: mov $2, %eax; ret");
ASSEMBLY(count_down, "1: dec %rdi; jnz 1b; mov %rdi, %rax; ret");

/* Code that has not run before, so that a code cache has work to do. */
static void carry_on(void)
{
	printf("%ld %g\n", count_down(100, 0, 0), strtod("1.5", NULL));
}

static void segment(void)
{
	long base = -1;

	syscall(SYS_arch_prctl, ARCH_GET_GS, &base);
	REQUIRE(!syscall(SYS_arch_prctl, ARCH_SET_GS, cells));
	printf("%ld %ld\n", base, load_gs(1, 0, 0));
	REQUIRE(!syscall(SYS_arch_prctl, ARCH_SET_GS, cells + 1));
	printf("%ld\n", load_gs(1, 0, 0));
}

static void introspect(void)
{
	printf("%lx %lx", own_address(0, 0, 0), syscall_address(0, 0, 0));
	printf(" %ld %ld\n", no_stack(100, 0, 0), redirect_return(0, 0, 0));
}

static void descriptors(void)
{
	int first = open("/dev/null", O_RDONLY);

	closefrom(3);
	carry_on();
	printf("%d %d\n", first, open("/dev/null", O_RDONLY));
}

static void *carry_on_in_thread(void *unused)
{
	carry_on();
	return unused;
}

static void limits(void)
{
	pthread_t thread;
	pid_t child;

	REQUIRE(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 }));
	REQUIRE(!setrlimit(RLIMIT_AS, &(struct rlimit){ 64 << 20, 64 << 20 }));
	REQUIRE(!pthread_create(&thread, NULL, carry_on_in_thread, NULL));
	pthread_join(thread, NULL);
	child = fork();
	if (!child)
		_exit(count_down(100, 0, 0));
	printf("%d\n", wait_status(child));
}

/* Any system call that is not the program's own ends it. */
static void sandbox(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_write, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	puts("locking");
	REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 5, rules }));
	carry_on();
}

/* Every signal is blocked while much is recorded. */
static void deaf(void)
{
	const char *rounds = getenv("ROUNDS");
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	count_down(rounds ? strtol(rounds, NULL, 10) : 1000, 0, 0);
	sigprocmask(SIG_SETMASK, NULL, &all);
	printf("%d %d\n", sigismember(&all, SIGSEGV), sigismember(&all, SIGTRAP));
}

static ucontext_t outer, inner;

static void bounce(void)
{
	for (int i = 0;; i++) {
		printf("%d\n", i);
		swapcontext(&inner, &outer);
	}
}

static void coroutines(void)
{
	getcontext(&inner);
	inner.uc_stack =
		(stack_t){ .ss_sp = map_pages(16, PROT_READ | PROT_WRITE), .ss_size = 16 * PAGE };
	makecontext(&inner, bounce, 0);
	for (int i = 0; i < 3; i++)
		swapcontext(&outer, &inner);
}

static NOT_INLINED void after_deletion(void)
{
	carry_on();
}

static void vanish(void)
{
	REQUIRE(!unlink("copy"));
	touch("copy");
	after_deletion();
}

/* Takes over every mapping that is not its own, as a loader or a checkpointer may. */
static void claim(void)
{
	static char maps[16384];
	char *rest = maps;

	carry_on();
	REQUIRE(read(open("/proc/self/maps", O_RDONLY), maps, sizeof(maps) - 1) > 0);
	for (char *line; (line = strsep(&rest, "\n")) && *line;) {
		uintptr_t start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);

		if (start > UINT32_MAX && !strchr(line, '['))
			REQUIRE(mmap((void *)start, end - start, PROT_NONE,
				     MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
				     0) == (void *)start);
	}
	printf("%ld\n", count_down(100, 0, 0));
}

/* As a daemon does that gives up what it can. The calls that need root may fail. */
static void confine(void)
{
	pid_t child;

	printf("%d\n", prctl(PR_SET_DUMPABLE, 0) + !chroot(".") + !setuid(65534));
	child = fork();
	if (!child)
		_exit(count_down(100, 0, 0));
	printf("%d\n", wait_status(child));
	carry_on();
}

static int share_memory(void *unused __attribute__((unused)))
{
	return count_down(100, 0, 0);
}

static void raw_clone(void)
{
	char *stack = map_pages(16, PROT_READ | PROT_WRITE);
	pid_t child = clone(share_memory, stack + 16 * PAGE, CLONE_VM | SIGCHLD, NULL);

	count_down(100, 0, 0);
	printf("%d\n", wait_status(child));
}

/* As a debugger does, or a leak checker. */
static void debug_child(void)
{
	pid_t child = fork();

	if (!child) {
		REQUIRE(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		raise(SIGUSR1);
		_exit(5);
	}
	printf("%x\n", wait_status(child));
	ptrace(PTRACE_CONT, child, NULL, NULL);
	printf("%x\n", wait_status(child));
	carry_on();
}

ASSEMBLY(old_system_call, "mov $20, %eax; int $0x80; ret");
ASSEMBLY(far_return,
	 "mov %cs, %eax; push %rax; lea 1f(%rip), %rax; push %rax; lretq;"
	 "1: mov %rsp, %rdx; mov %ss, %eax; push %rax; push %rdx; pushfq; mov %cs, %eax;"
	 "push %rax; lea 2f(%rip), %rax; push %rax; iretq;"
	 "2: mov %ss, %eax; mov %eax, %ss; nop; xor %eax, %eax; mov %eax, %gs; ret");

static void antique(void)
{
	printf("%d %ld\n", old_system_call(0, 0, 0) == getpid(), far_return(0, 0, 0));
	carry_on();
}

MODES({ "claim", claim }, { "confine", confine }, { "clone", raw_clone }, { "debug", debug_child },
      { "antique", antique }, { "segment", segment }, { "introspect", introspect },
      { "descriptors", descriptors }, { "limits", limits }, { "sandbox", sandbox },
      { "deaf", deaf }, { "coroutines", coroutines }, { "vanish", vanish })
