// SPDX-License-Identifier: MIT
/* Computes under a seccomp filter. It prints a line when the filter is in place, and waits for one.
 */
#include "hard.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RULE(number, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1), BPF_STMT(BPF_RET, verdict)
#define INSTALL(...)                                            \
	do {                                                    \
		struct sock_filter rules[] = { __VA_ARGS__ };   \
		install(rules, sizeof(rules) / sizeof(*rules)); \
	} while (0)

static void install(struct sock_filter *rules, unsigned short count)
{
	REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ count, rules }));
}

static NOT_INLINED void compute(void)
{
	for (int i = 0; i < 2000; i++)
		__asm__ volatile("");
}

static void work(void)
{
	char line;

	REQUIRE(write(STDOUT_FILENO, "locked\n", 7) == 7 && read(STDIN_FILENO, &line, 1) >= 0);
	compute();
	syscall(SYS_exit, write(STDOUT_FILENO, "done\n", 5) != 5);
}

/* As a container's: a few calls fail. */
static void lenient(void)
{
	INSTALL(LOAD(nr), RULE(SYS_mount, SECCOMP_RET_ERRNO | EPERM),
		RULE(SYS_reboot, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW));
	work();
}

static void harsh(void)
{
	INSTALL(LOAD(nr), RULE(SYS_read, SECCOMP_RET_ALLOW), RULE(SYS_write, SECCOMP_RET_ALLOW),
		RULE(SYS_exit, SECCOMP_RET_ALLOW), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS));
	work();
}

static void no_new_code(void)
{
	INSTALL(LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mmap, 0, 4), LOAD(args[2]),
		BPF_STMT(BPF_ALU | BPF_AND, PROT_EXEC), RULE(PROT_EXEC, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW));
	work();
}

static void strict(void)
{
	REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	work();
}

/* Runs the shell command in COMMAND, under a filter that a collector started there has too. */
static void wrapper(void)
{
	INSTALL(LOAD(nr), RULE(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW));
	execlp("sh", "sh", "-c", getenv("COMMAND"), NULL);
}

MODES({ "lenient", lenient }, { "harsh", harsh }, { "no-new-code", no_new_code },
      { "strict", strict }, { "none", work }, { "wrapper", wrapper })
