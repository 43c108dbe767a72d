/* SPDX-License-Identifier: MIT */
/* What the hard programs share. Each prints the same text in every run, traced or not. */
#ifndef HARD_H
#define HARD_H

#define _GNU_SOURCE 1
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define PAGE 4096
#define TRAP_FLAG 0x100
#define NOT_INLINED __attribute__((noinline, noclone, used))

/* A function of up to three arguments whose instructions a test knows one by one. */
#define ASSEMBLY(name, body)                                                               \
	long name(long first, long second, long third);                                    \
	extern const char name##_end[];                                                    \
	__asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name \
		":\n" body "\n" #name "_end:\n.size " #name ", . - " #name "\nint3\n.popsection")

#define REQUIRE(condition)                                                                        \
	do {                                                                                      \
		if (!(condition)) {                                                               \
			fprintf(stderr, "line %d: %s (errno %d)\n", __LINE__, #condition, errno); \
			_exit(99);                                                                \
		}                                                                                 \
	} while (0)

#define REGISTER(context, name) (((ucontext_t *)(context))->uc_mcontext.gregs[REG_##name])

static inline void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags };

	REQUIRE(!sigaction(number, &action, NULL));
}

static inline void *map_pages(size_t count, int protection)
{
	void *pages = mmap(NULL, count * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(pages != MAP_FAILED);
	return pages;
}

static inline void touch(const char *path)
{
	REQUIRE(!close(open(path, O_WRONLY | O_CREAT, 0600)));
}

static inline int wait_status(pid_t child)
{
	int status = -1;

	REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
	return status;
}

struct mode {
	const char *name;
	void (*run)(void);
};

/* The program's first argument chooses one of its { "name", function } pairs. */
#define MODES(...)                                                     \
	int main(int argc, char **argv)                                \
	{                                                              \
		static const struct mode modes[] = { __VA_ARGS__ };    \
		size_t i = 0;                                          \
                                                                       \
		setvbuf(stdout, NULL, _IOLBF, 0);                      \
		REQUIRE(argc == 2);                                    \
		while (strcmp(modes[i].name, argv[1]) != 0) {          \
			i++;                                           \
			REQUIRE(i < sizeof(modes) / sizeof(modes[0])); \
		}                                                      \
		modes[i].run();                                        \
		return 0;                                              \
	}

#endif
