/* SPDX-License-Identifier: MIT */
/* The running kernel and its modules, as /proc/kallsyms describes them. */
#ifndef SWTRACE_IMAGES_KERNEL_H
#define SWTRACE_IMAGES_KERNEL_H

#include "swtrace/images/symbols.h"

struct kernel_part {
	const char *name; /* Empty for the kernel itself, which is part 0. */
	uint64_t start;
	uint64_t end;
	uint64_t bias;
};

struct kernel_symbols {
	char *text;
	GArray *symbols; /* Settled, at run-time addresses; `owner` is the index of the part. */
	GArray *parts;
};

/* Takes over the text. There are no symbols when the kernel hides its addresses. */
struct kernel_symbols *kernel_symbols_parse(char *text);
struct kernel_symbols *kernel_symbols_read(void);
void kernel_symbols_free(struct kernel_symbols *kernel); /* Accepts NULL. */
/* Lower-case hex, or empty. Free with g_free(). */
char *kernel_build_id(const struct kernel_part *part);

#endif
