/* SPDX-License-Identifier: MIT */
/* A kernel and its modules, as /proc/kallsyms, a System.map or a vmlinux describes them. */
#ifndef SYMBOLS_KERNEL_H
#define SYMBOLS_KERNEL_H

#include "symbols/elf_image.h"

struct kernel_part {
	const char *name; /* Empty for the kernel itself, which is part 0. */
	uint64_t start;
	uint64_t end;
	uint64_t bias;
};

struct kernel_symbols {
	GArray *aliases;
	GArray *symbols; /* Settled; `owner` is the index of the part. */
	GArray *parts;
	size_t bad_line; /* The first that is not ADDRESS TYPE NAME, from 1; or 0. */
	char *text;
	struct elf_image *image;
};

/* Each takes over its argument. There are no symbols when the kernel hides its addresses. */
struct kernel_symbols *kernel_symbols_parse(char *text);
struct kernel_symbols *kernel_symbols_from_image(struct elf_image *image);
/* Those of the running kernel. */
struct kernel_symbols *kernel_symbols_read(void);
/* Whether the symbol marks the start of the kernel's code. */
bool kernel_symbol_starts_text(const struct symbol *symbol);
void kernel_symbols_free(struct kernel_symbols *kernel); /* Accepts NULL. */
/* Its name in a trace, such as [ext4]. Free it with g_free(). */
char *kernel_part_path(const struct kernel_part *part);
/* Of a part of the running kernel: lower-case hex, or empty. Free with g_free(). */
char *kernel_build_id(const struct kernel_part *part);
/* The same, from the bytes of such a file as /sys/kernel/notes. */
char *build_id_in_notes(const char *notes, size_t size);

#endif
