// SPDX-License-Identifier: MIT
/* Small pieces of work that enter the kernel in each way. Trace them with --function. */
#include "../hard/hard.h"

#include <sched.h>
#include <time.h>

/* QEMU's recorder, tests/guest/recorder.c, looks for these. */
#define MARK_START() __asm__ volatile("nop; nop; nopl 0x70697401(%%rax)" ::: "memory")
#define MARK_END() __asm__ volatile("nopl 0x70697402(%%rax)" ::: "memory")

static char message[64] = "through the pipe";
static int ends[2];
static char *fresh_pages;

static NOT_INLINED void get_pid(void)
{
	REQUIRE(syscall(SYS_getpid) > 0);
}

static NOT_INLINED void write_pipe(void)
{
	REQUIRE(syscall(SYS_write, ends[1], message, sizeof(message)) == sizeof(message));
}

static NOT_INLINED void sleep_a_while(void)
{
	REQUIRE(!syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 30000000 }, NULL));
}

static NOT_INLINED void touch_page(void)
{
	*(volatile char *)fresh_pages = 1;
	fresh_pages += PAGE;
}

static NOT_INLINED void branch_to_fault(void)
{
	__asm__ volatile("test %1, %1; jnz 1f; nop; 1: movb $1, %0"
			 : "=m"(*fresh_pages)
			 : "r"(fresh_pages));
}

/* The kernel's copy faults halfway. */
static NOT_INLINED void read_across_pages(void)
{
	char *target = fresh_pages - sizeof(message) / 2;

	REQUIRE(syscall(SYS_read, ends[0], target, sizeof(message)) == sizeof(message));
	fresh_pages += PAGE;
}

static NOT_INLINED void on_signal(int number, siginfo_t *info, void *context)
{
}

static NOT_INLINED void send_signal(void)
{
	REQUIRE(!syscall(SYS_kill, syscall(SYS_getpid), SIGUSR1));
}

static NOT_INLINED void move_to(int cpu)
{
	unsigned long mask = 1UL << cpu;

	REQUIRE(!syscall(SYS_sched_setaffinity, 0, sizeof(mask), &mask));
}

static NOT_INLINED void work(void (*piece)(void))
{
	MARK_START();
	piece();
	MARK_END();
}

static void prepare(void)
{
	fresh_pages = map_pages(8, PROT_READ | PROT_WRITE);
	handle(SIGUSR1, on_signal, 0);
	REQUIRE(!pipe(ends));
	/* The code's own page faults, and the pipe's first page, are no part of the work. */
	get_pid();
	write_pipe();
	touch_page();
}

static void basics(void)
{
	prepare();
	work(get_pid);
	work(write_pipe);
	work(sleep_a_while);
	work(touch_page);
}

static void copy(void)
{
	prepare();
	printf("%lx\n", (unsigned long)fresh_pages);
	work(read_across_pages);
}

static void branch(void)
{
	prepare();
	work(branch_to_fault);
}

static void signal_self(void)
{
	prepare();
	work(send_signal);
}

static void move_to_second_cpu(void)
{
	move_to(1);
}

static void migrate(void)
{
	move_to(0);
	work(move_to_second_cpu);
}

static void three_writes(void)
{
	prepare();
	write_pipe();
	write_pipe();
}

static NOT_INLINED void count_to(long limit)
{
	for (volatile long i = 0; i < limit; i++)
		;
}

static void spin(void)
{
	count_to(6000);
}

static void spin_marked(void)
{
	work(spin);
}

static void read_byte(void)
{
	char byte;

	REQUIRE(read(0, &byte, 1) == 1);
}

/* Gives the test time to stop the collector. */
static void await_input(void)
{
	touch("ready");
	read_byte();
}

static void spin_on_input(void)
{
	await_input();
	spin();
}

static void one_long_call_on_input(void)
{
	await_input();
	REQUIRE(mmap(NULL, 64 * PAGE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
	get_pid();
}

static void flood_user(void)
{
	read_byte();
	work(spin_on_input);
}

static void flood_kernel(void)
{
	read_byte();
	work(one_long_call_on_input);
}

static void start_recorder(void)
{
	__asm__ volatile("nopl 0x70697400(%rax)");
}

static void fork_once(void)
{
	pid_t child = syscall(SYS_fork);

	if (!child)
		syscall(SYS_exit, 7);
	REQUIRE(WEXITSTATUS(wait_status(child)) == 7);
}

static void fork_marked(void)
{
	work(fork_once);
}

static void wait_then_get_pid(void)
{
	while (access("go", F_OK))
		usleep(50000);
	work(get_pid);
}

static void identity(void)
{
	printf("euid %d\n", geteuid());
}

static void exec_by_name(void)
{
	execl("/bin/setuid_work", "setuid_work", "identity", NULL);
	REQUIRE(!"the exec failed");
}

static void exec_by_descriptor(void)
{
	fexecve(open("/bin/setuid_work", O_PATH), (char *[]){ "setuid_work", "identity", NULL },
		environ);
	REQUIRE(!"the exec failed");
}

MODES({ "basics", basics }, { "copy", copy }, { "branch", branch }, { "signal", signal_self },
      { "migrate", migrate }, { "writes", three_writes }, { "spin", spin_marked },
      { "flood-user", flood_user }, { "flood-kernel", flood_kernel },
      { "recorder", start_recorder }, { "fork", fork_marked }, { "wait", wait_then_get_pid },
      { "identity", identity }, { "exec", exec_by_name }, { "fexecve", exec_by_descriptor })
