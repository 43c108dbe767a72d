// SPDX-License-Identifier: MIT
/* Ways in which a program can get in the way of a code cache. Each prints what it computed. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096
#define TAKEN_BYTES (1UL << 30)
#define UNAVAILABLE 77
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

extern char __executable_start[];

static __attribute__((noipa)) void *churn(void *rounds)
{
	uintptr_t value = 1;

	for (uintptr_t i = 0; i < (uintptr_t)rounds; i++)
		value = value * 31 + (value >> 7);
	return (void *)value;
}

static void in_threads(int count, uintptr_t rounds, void (*meanwhile)(void))
{
	pthread_t threads[count];
	uintptr_t sum = 0;

	for (int i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, churn, (void *)rounds))
			exit(99);
	if (meanwhile)
		meanwhile();
	for (int i = 0; i < count; i++) {
		void *value;

		pthread_join(threads[i], &value);
		sum += (uintptr_t)value;
	}
	printf("%lx\n", sum);
}

/* Maps over the addresses below the program, as a runtime with a fixed layout might. */
static void take_addresses(void)
{
	size_t size = TAKEN_BYTES;
	char *start = __executable_start - size;

	if (mmap(start, size, PROT_READ | PROT_WRITE, PRIVATE | MAP_FIXED | MAP_NORESERVE, -1, 0) !=
	    start)
		exit(99);
	for (size_t at = 0; at < size; at += 16 << 20)
		start[at]++;
}

static void *clear_addresses(void *start)
{
	munmap(start, TAKEN_BYTES);
	return NULL;
}

/* A userfaultfd holds up a munmap, and nothing may appear in its range until it has returned. */
static void look_while_clearing(void)
{
	int fd = (int)syscall(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY);
	char *start = __executable_start - TAKEN_BYTES;
	struct uffdio_api api = { .api = UFFD_API, .features = UFFD_FEATURE_EVENT_UNMAP };
	struct uffdio_register page = { .range = { (uintptr_t)start, PAGE },
					.mode = UFFDIO_REGISTER_MODE_MISSING };
	pthread_t clearer;

	if (mmap(start, PAGE, PROT_READ | PROT_WRITE, PRIVATE | MAP_FIXED, -1, 0) != start ||
	    ioctl(fd, UFFDIO_API, &api) || ioctl(fd, UFFDIO_REGISTER, &page))
		exit(UNAVAILABLE);
	pthread_create(&clearer, NULL, clear_addresses, start);
	poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
	churn((void *)1000);
	puts(mmap(start, TAKEN_BYTES, PROT_NONE, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0) == start
		     ? "empty"
		     : "in use");
	close(fd);
	pthread_join(clearer, NULL);
}

static __attribute__((noipa)) void run_code_at_addresses(void)
{
	take_addresses();
	for (size_t below = 16 << 20; below <= TAKEN_BYTES; below += 16 << 20) {
		char *code = __executable_start - below;

		*code = (char)0xc3; /* ret */
		mprotect(code, PAGE, PROT_READ | PROT_EXEC);
		((void (*)(void))code)();
	}
}

/* Runs freshly written code, at new addresses, until more has run than a cache holds. */
static void write_much_code(void)
{
	/* lea 1(%rdi), %rdi; jmp .+2 and, at the end, mov %rdi, %rax; ret */
	static const uint8_t piece[] = { 0x48, 0x8d, 0x7f, 0x01, 0xeb, 0x00 };
	static const uint8_t end[] = { 0x48, 0x89, 0xf8, 0xc3 };
	size_t pieces = 700000, size = pieces * sizeof(piece) + sizeof(end);
	uint8_t *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, PRIVATE, -1, 0);

	for (size_t i = 0; i < pieces; i++)
		memcpy(code + i * sizeof(piece), piece, sizeof(piece));
	memcpy(code + pieces * sizeof(piece), end, sizeof(end));
	printf("%ld\n", ((long (*)(long))code)(0));
}

static void make_many_mappings(void)
{
	char *last = NULL;

	for (int i = 0; i < 1000; i++) {
		last = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, PRIVATE, -1, 0);
		mprotect(last + PAGE, PAGE, PROT_NONE);
		if (i % 3 == 0)
			munmap(last + 2 * PAGE, PAGE);
		sbrk(i % 4 ? 3 * PAGE : -PAGE * (i > 0));
	}
	*last = (char)0xc3; /* ret */
	mprotect(last, PAGE, PROT_READ | PROT_EXEC);
	((void (*)(void))last)();
	for (FILE *maps = fopen("/proc/self/maps", "r"); !feof(maps);) {
		char text[PAGE];

		fwrite(text, 1, fread(text, 1, sizeof(text), maps), stdout);
	}
}

static void write_through_file(void)
{
	uint8_t code[] = { 0xb8, 0, 0, 0, 0, 0xc3 }; /* mov $N, %eax; ret */
	int fd = memfd_create("code", 0);
	int (*function)(void) = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

	for (code[1] = 1; code[1] <= 3; code[1]++)
		if (pwrite(fd, code, sizeof(code), 0) == sizeof(code))
			printf("%d\n", function());
}

static volatile char selector;
static volatile int dispatched;

static void on_dispatch(int number)
{
	selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	dispatched += number == SIGSYS;
}

static void dispatch_calls(void)
{
	signal(SIGSYS, on_dispatch);
	prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector);
	selector = SYSCALL_DISPATCH_FILTER_BLOCK;
	churn((void *)10);
	dispatched *= 10;
	getppid();
	selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0);
	printf("%d\n", dispatched);
}

static void quit_soon(void)
{
	usleep(getpid() % 8 * 1000);
	printf("quitting\n");
	exit(0);
}

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";

	if (!strcmp(what, "addresses"))
		in_threads(2, 3000000, take_addresses);
	else if (!strcmp(what, "clearing"))
		look_while_clearing();
	else if (!strcmp(what, "squatting"))
		run_code_at_addresses();
	else if (!strcmp(what, "threads"))
		in_threads(100, 300000, NULL);
	else if (!strcmp(what, "code"))
		in_threads(1, 30000000, write_much_code);
	else if (!strcmp(what, "mappings"))
		make_many_mappings();
	else if (!strcmp(what, "file"))
		write_through_file();
	else if (!strcmp(what, "dispatch"))
		dispatch_calls();
	else if (!strcmp(what, "quit"))
		in_threads(6, UINTPTR_MAX, quit_soon);
	else
		return 2;
	return 0;
}
