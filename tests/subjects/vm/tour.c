// SPDX-License-Identifier: MIT
/* Visits the kernel in each way, for any architecture. It prints where three of its pages lie. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long page;
static char *guarded, *views[2], *fresh;

__attribute__((noipa)) void store(volatile char *place)
{
	*place = 1;
}

__attribute__((noipa)) void unprotect(int signal __attribute__((unused)))
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): on Linux it is a plain system call. */
	mprotect(guarded, page, PROT_READ | PROT_WRITE);
}

__attribute__((noipa)) void *in_thread(void *unused)
{
	return unused;
}

__attribute__((noipa)) void tour(void)
{
	pthread_t thread;
	struct timespec now;
	int ends[2];

	syscall(SYS_getpid);
	if (pipe(ends) || write(ends[1], "x", 1) != 1 || close(99) != -1)
		exit(1);
	nanosleep(&(struct timespec){ 0, 1000000 }, NULL);
	clock_gettime(CLOCK_MONOTONIC, &now);
	store(views[0]);
	store(views[1] + 8);
	store(fresh);
	store(guarded);
	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
	if (!fork()) {
		store(fresh);
		raise(SIGTERM);
	}
	wait(NULL);
}

/* The kernel tells only root; others get 0. */
static uint64_t physical(const char *place)
{
	int fd = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry = 0;

	if (pread(fd, &entry, sizeof(entry), (uintptr_t)place / page * sizeof(entry)) < 0)
		exit(1);
	return (entry & ((UINT64_C(1) << 55) - 1)) * page;
}

int main(void)
{
	int shared = syscall(SYS_memfd_create, "shared", 0);

	page = getpagesize();
	signal(SIGSEGV, unprotect);
	if (ftruncate(shared, page))
		return 1;
	for (int i = 0; i < 2; i++)
		views[i] = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, shared, 0);
	fresh = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	guarded = mmap(NULL, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	tour();
	printf("%lx %lx %lx\n", physical(views[0]), physical(fresh), physical((char *)store));
	return 7;
}
