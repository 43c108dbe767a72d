// SPDX-License-Identifier: MIT
/*
 * The first frame holds argc, the pointers of argv and environ, the auxiliary vector, and a few
 * bytes that this points to. We copy it further down. The original stays whole, since
 * /proc/PID/stat and /proc/PID/auxv point into it, and the strings of the arguments do not move.
 */
#include "swtrace/system/first_frame.h"

#include <elf.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "swtrace/system/proc.h"

#define PAGE_BYTES 4096
/* The first frames then share a page with the copy, as they mostly do with the original. */
#define OFFSET_IN_PAGE 2048
/* The kernel maps 128 KiB of stack ahead, and leaves up to 8 KiB free above the frame. */
#define MAX_FRAME_BYTES (48 << 10)
/* We take no more than this part of the limit on the stack's size. */
#define SPARE_STACK_DIVISOR 64
/* Covers the random bytes, or the name of a platform. */
#define POINTED_TO_BYTES 64

static bool points_into_frame(uint64_t type)
{
	return type == AT_RANDOM || type == AT_PLATFORM || type == AT_BASE_PLATFORM;
}

/* The index of the auxiliary vector: it follows argc and two lists that end in 0. */
static size_t find_auxv(const uint64_t *words, size_t count)
{
	size_t at = 1;

	for (int lists = 2; lists && at < count; at++)
		lists -= !words[at];
	return at;
}

static bool can_spare(pid_t pid, uint64_t bytes)
{
	struct rlimit limit;

	return !prlimit(pid, RLIMIT_STACK, NULL, &limit) &&
	       bytes <= limit.rlim_cur / SPARE_STACK_DIVISOR;
}

uint64_t first_frame_align(pid_t pid, uint64_t sp)
{
	struct proc_stat stat;

	if (!proc_read_stat(pid, &stat) || stat.arguments_start <= sp ||
	    stat.arguments_start - sp > MAX_FRAME_BYTES)
		return sp;

	const size_t room = stat.arguments_start - sp;
	g_autofree uint64_t *words = g_malloc(room);
	const size_t count = proc_memory(pid, sp, words, room) / sizeof(*words);
	const size_t auxv = find_auxv(words, count);
	size_t size = 0;

	for (size_t at = auxv; at + 1 < count && words[at] != AT_NULL; at += 2)
		if (points_into_frame(words[at]))
			size = MAX(size, MIN(words[at + 1] - sp + POINTED_TO_BYTES, room));

	const uint64_t moved =
		(sp - size - OFFSET_IN_PAGE) / PAGE_BYTES * PAGE_BYTES + OFFSET_IN_PAGE;

	if (!size || !can_spare(pid, size + PAGE_BYTES))
		return sp;
	for (size_t at = auxv; at + 1 < count && words[at] != AT_NULL; at += 2)
		if (points_into_frame(words[at]))
			words[at + 1] -= sp - moved;

	const struct iovec from = { words, size }, to = { GSIZE_TO_POINTER(moved), size };

	return process_vm_writev(pid, &from, 1, &to, 1, 0) == (ssize_t)size ? moved : sp;
}
