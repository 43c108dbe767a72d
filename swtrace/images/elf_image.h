/* SPDX-License-Identifier: MIT */
/* One ELF file of any architecture. Its tables are read on first use. Addresses are its own. */
#ifndef SWTRACE_IMAGES_ELF_IMAGE_H
#define SWTRACE_IMAGES_ELF_IMAGE_H

#include <elfutils/libdw.h>
#include <gelf.h>

#include "swtrace/images/symbols.h"

/* Read with pread, not mapped: a file that someone cuts short must not fault the collector. */
struct elf_file {
	Elf *elf;
	int fd; /* Or -1. */
	void *memory;
};

struct elf_image {
	struct elf_file main;
	struct elf_file debug;
	struct elf_file mini_debug;
	GElf_Ehdr header;
	char *path;
	char *build_id;
	bool vdso;
	bool debug_sought;
	bool debug_frame_sought;
	GStringChunk *names;
	GArray *aliases; /* Every function symbol. */
	GArray *symbols; /* Settled. */
	GArray *ranges; /* Settled and nameless: the functions of the unwind table. */
	Dwarf_CFI *eh_frame;
	Dwarf *dwarf;
};

/* Each takes over its first argument, and returns NULL for what is no ELF file. */
struct elf_image *elf_image_from_fd(int fd, const char *path);
struct elf_image *elf_image_from_memory(void *bytes, size_t size, const char *path);
void elf_image_free(struct elf_image *image); /* Accepts NULL. */

/* Run-time address minus own address, for file bytes from `offset` mapped at `start`. */
uint64_t elf_image_bias(struct elf_image *image, uint64_t start, uint64_t size, uint64_t offset);
bool elf_image_read(struct elf_image *image, uint64_t address, void *buffer, size_t size);
/* The separate debug file, or NULL. */
Elf *elf_image_debug(struct elf_image *image);
/* The unwind rules at an address, or NULL. Release them with free(). */
Dwarf_Frame *elf_image_frame(struct elf_image *image, uint64_t address);

Elf_Scn *elf_section_named(Elf *elf, const char *name, GElf_Shdr *header);
/* A number of `size` bytes in the image's byte order. */
uint64_t elf_image_number(const struct elf_image *image, const uint8_t *bytes, size_t size);

static inline bool arm_is_adrp(uint32_t insn)
{
	return (insn & 0x9f000000) == 0x90000000;
}

static inline uint64_t arm_adrp_page(uint32_t insn, uint64_t address)
{
	uint64_t pages = (insn >> 5 & 0x7ffff) << 2 | (insn >> 29 & 3);

	return (address & ~0xfffULL) + ((int64_t)(pages << 43) >> 31);
}

/* elf_symbols.c */
void elf_image_load_symbols(struct elf_image *image);
/* A stripped function gets a name made from its address. NULL when no table holds the address. */
struct symbol *elf_image_symbol(struct elf_image *image, uint64_t address);

/* plt.c: appends the stubs, as NAME@plt, to image->aliases. */
void elf_image_add_stubs(struct elf_image *image);

/* unwind_ranges.c */
const GArray *elf_image_ranges(struct elf_image *image);

/* find_function.c: appends (as uint64_t) the entries of the functions of that name. */
void elf_image_find_function(struct elf_image *image, const char *name, GArray *entries);

#endif
