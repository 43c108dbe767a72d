// SPDX-License-Identifier: MIT
/* Writes over the memory that the fast engine shares with it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/engines/fast/layout.h"

/* No token and no address, whichever way it is aligned. */
#define NONSENSE 0xeeeeeeeeeeeeeeee

static char *find_mapping(const char *protection)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];

	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "/memfd:pitrace") && strstr(line, protection))
			return (char *)strtoul(line, NULL, 16);
	exit(99);
}

static void scribble(char *arena, size_t stride, size_t bytes)
{
	for (int round = 0; round < 2000; round++) {
		for (size_t i = 0; i < FIRST_BUFFERS; i++) {
			char *start = arena + i * stride;

			for (size_t at = 0; at < bytes; at += sizeof(uint64_t))
				*(volatile uint64_t *)(start + at) = NONSENSE;
		}
	}
}

/* Forked children run the same pages, whatever their privileges. */
static void write_code(char *code)
{
	int memory = open("/proc/self/mem", O_WRONLY);

	if (pwrite(memory, "x", 1, (off_t)code) == 1 || !mprotect(code, CHUNK_BYTES, PROT_WRITE))
		exit(98);
}

/* Runs a command in which memfd_create() gives standard input, as a racing dup2() would. */
static void swap_file(char **command)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		execvp(command[0], command);
	exit(99);
}

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";
	char *arena;

	if (!strcmp(what, "swap"))
		swap_file(argv + 2);
	arena = find_mapping("rw-s");
	puts("found");
	fflush(stdout);
	if (!strcmp(what, "records"))
		scribble(arena + FIRST_BUFFERS * SLOTS_BYTES, MOST_BUFFER_BYTES, 16);
	else if (!strcmp(what, "slots"))
		scribble(arena, SLOTS_BYTES, sizeof(struct slots));
	else if (!strcmp(what, "code"))
		write_code(find_mapping("r-xs"));
	else
		return 2;
	puts("done");
	return 0;
}
