// SPDX-License-Identifier: MIT
/* Attaches, detaches and kills at random moments. Its targets check that they are unharmed. */
#include "client.h"

#include <sched.h>

#define TARGETS 2

struct shared {
	volatile unsigned long rounds[TARGETS];
};

static struct shared *shared;
static pid_t targets[TARGETS];

static void check_frame(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info;
	REQUIRE(!(REGISTER(context, EFL) & TRAP_FLAG));
}

static void check_flags(void)
{
	register long saved __asm__("r11");
	long flags, number = SYS_getppid;

	__asm__ volatile("sub $128, %%rsp; pushfq; mov (%%rsp), %0; popfq; add $128, %%rsp"
			 : "=r"(flags)
			 :
			 : "cc");
	REQUIRE(!(flags & TRAP_FLAG));
	__asm__ volatile("syscall" : "+a"(number), "=r"(saved) : : "rcx", "memory");
	REQUIRE(!(saved & TRAP_FLAG));
}

static void *do_nothing(void *unused)
{
	check_flags();
	return unused;
}

static void *keep_checking(void *unused)
{
	for (;;) {
		for (int i = 0; i < 20; i++)
			check_flags();
		usleep(500);
	}
	return unused;
}

static void one_round(int zero)
{
	char *pages = map_pages(2, PROT_READ | PROT_WRITE);
	pthread_t thread;
	pid_t child;

	check_flags();
	REQUIRE(read(zero, pages + PAGE - 8, 16) == 16);
	REQUIRE(!munmap(pages, 2 * PAGE));
	REQUIRE(!raise(SIGUSR1));
	switch (random() % 16) {
	case 0:
		child = fork();
		if (!child)
			_exit(do_nothing(NULL) != NULL);
		REQUIRE(!wait_status(child));
		break;
	case 1:
		REQUIRE(!pthread_create(&thread, NULL, do_nothing, NULL) &&
			!pthread_join(thread, NULL));
		break;
	case 2:
		usleep(200);
		break;
	default:
		sched_yield();
	}
}

static void start_target(int index)
{
	pthread_t thread;
	int zero;

	targets[index] = fork();
	REQUIRE(targets[index] >= 0);
	if (targets[index])
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int fd = 3; fd < 16; fd++)
		close(fd);
	zero = open("/dev/zero", O_RDONLY);
	handle(SIGUSR1, check_frame, 0);
	REQUIRE(!pthread_create(&thread, NULL, keep_checking, NULL));
	for (;; shared->rounds[index]++)
		one_round(zero);
}

static void begin(void)
{
	srandom(setting("SEED"));
	shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	REQUIRE(shared != MAP_FAILED);
	for (int i = 0; i < TARGETS; i++)
		start_target(i);
}

static void require_progress(int index)
{
	unsigned long rounds = shared->rounds[index];

	while (shared->rounds[index] < rounds + 2) {
		REQUIRE(!waitpid(targets[index], NULL, WNOHANG));
		usleep(1000);
	}
}

static void end(void)
{
	for (int i = 0; i < TARGETS; i++) {
		require_progress(i);
		end_process(targets[i]);
	}
}

static uint32_t some_flags(int number)
{
	static const uint32_t choices[] = { PITRACE_KERNEL, 0,
					    PITRACE_KERNEL | PITRACE_INTERRUPTS };

	return choices[number % 3];
}

static void attach_when_free(int fd, pid_t pid)
{
	int error;

	/* A thread of the last collector may still be letting go. */
	while ((error = attach(fd, pid)) == EBUSY || error == EAGAIN)
		usleep(1000);
	REQUIRE(!error);
}

static void collect(int fd, struct pitrace_consume *progress, int pauses)
{
	while (pauses--) {
		usleep(random() % 2000);
		discard(fd, progress);
	}
}

static void cycles(void)
{
	struct pitrace_consume progress[3] = { 0 };
	int count = setting("COUNT");
	int fds[3];

	begin();
	for (int i = 0; i < 3; i++)
		fds[i] = open_session(some_flags(i));
	for (int i = 0; i < count; i++) {
		pid_t pid = targets[random() % TARGETS];
		int fd = fds[i % 3], error;

		attach_when_free(fd, pid);
		collect(fd, &progress[i % 3], 1 + random() % 3);
		error = detach(fd, random() % 2 ? pid : 0);
		REQUIRE(!error || error == EINPROGRESS);
		discard(fd, &progress[i % 3]);
	}
	for (int i = 0; i < 3; i++)
		close(fds[i]);
	end();
	printf("%d cycles, %llu bytes\n", count,
	       progress[0].head + progress[1].head + progress[2].head);
}

static pid_t start_collector(int number)
{
	struct pitrace_consume progress = { 0 };
	int ready[2], fd;
	pid_t pid;
	char byte;

	REQUIRE(!pipe(ready));
	pid = fork();
	if (pid) {
		close(ready[1]);
		REQUIRE(read(ready[0], &byte, 1) == 1);
		close(ready[0]);
		return pid;
	}
	fd = open_session(some_flags(number));
	attach_when_free(fd, targets[0]);
	REQUIRE(write(ready[1], "", 1) == 1);
	attach(fd, targets[1]);
	for (;;)
		collect(fd, &progress, 1);
}

static void kills(void)
{
	int count = setting("COUNT");

	begin();
	for (int i = 0; i < count; i++) {
		pid_t collector = start_collector(i);

		usleep(random() % 60000);
		if (random() % 2) {
			end_process(targets[i % TARGETS]);
			start_target(i % TARGETS);
			usleep(random() % 5000);
		}
		end_process(collector);
		require_progress(0);
	}
	end();
	printf("%d kills\n", count);
}

MODES({ "cycles", cycles }, { "kills", kills })
