/* SPDX-License-Identifier: MIT */
/* One ELF file of any architecture. Its tables are read on first use. Addresses are its own. */
#ifndef SYMBOLS_ELF_IMAGE_H
#define SYMBOLS_ELF_IMAGE_H

#include <elfutils/libdw.h>
#include <gelf.h>

#include "symbols/go_table.h"
#include "symbols/names.h"

/* Where else to look for the files of a build. Zero is the default of each field. */
struct elf_search {
	const char *folders; /* Parted by colons. They come before $PITRACE_DEBUG_PATH. */
	bool any_build; /* Takes a file for its name alone. */
};

/* It is read with pread, not mapped: a file that someone cuts short must not fault the reader. */
struct elf_image {
	Elf *elf;
	int fd; /* Or -1. */
	GElf_Ehdr header;
	char *path;
	char *build_id; /* Lower-case hex, or empty. */
	bool vdso;
	struct elf_search search; /* May be set before the first use. */
	GArray *aliases; /* Every function symbol. */
	GArray *symbols; /* Settled. */
	struct elf_image *debug; /* See elf_image_debug(). One from elsewhere may be put here. */
	/* The rest is private. */
	void *memory;
	GStringChunk *names;
	GArray *ranges; /* Settled and nameless: the functions of the unwind table. */
	struct elf_image *mini_debug, *debug_frame;
	bool debug_sought, debug_frame_sought, go_sought;
	struct go_table go;
	Dwarf_CFI *eh_frame;
	Dwarf *dwarf;
};

/* Returns -1 for what is no regular file, since opening a FIFO or a device is not harmless. */
int regular_file_open(const char *path);
/* Each returns NULL for what is no ELF file. The last two take over their first argument. */
struct elf_image *elf_image_open(const char *path);
struct elf_image *elf_image_from_fd(int fd, const char *path);
struct elf_image *elf_image_from_memory(void *bytes, size_t size, const char *path);
/* The vdso that this kernel gives to programs like this one, or NULL. */
struct elf_image *elf_image_vdso(void);
/* Another kernel's. It copies the bytes. */
struct elf_image *elf_image_vdso_at(const void *bytes, size_t size);
void elf_image_free(struct elf_image *image); /* Accepts NULL. */

/* Run-time address minus own address, for file bytes from `offset` mapped at `start`. */
uint64_t elf_image_bias(struct elf_image *image, uint64_t start, uint64_t size, uint64_t offset);
/* The loaded segment whose bytes in the file hold an address. */
bool elf_image_segment(struct elf_image *image, uint64_t address, GElf_Phdr *ret);
bool elf_image_read(struct elf_image *image, uint64_t address, void *buffer, size_t size);
/* The unwind rules at an address, or NULL. Release them with free(). */
Dwarf_Frame *elf_image_frame(struct elf_image *image, uint64_t address);
/* NULL for a program in another language. */
const struct go_table *elf_image_go_table(struct elf_image *image);

/* Both accept a NULL `elf`. The second passes over a section that has no bytes in the file. */
Elf_Scn *elf_section_header(Elf *elf, const char *name, GElf_Shdr *header);
Elf_Scn *elf_section_named(Elf *elf, const char *name, GElf_Shdr *header);
/* In lower-case hex. Free it with g_free(). */
char *build_id_text(const void *bytes, ssize_t size);

static inline uint64_t elf_image_number(const struct elf_image *image, const uint8_t *bytes,
					size_t size)
{
	return number_in_order(bytes, size, image->header.e_ident[EI_DATA] == ELFDATA2MSB);
}

static inline bool arm_is_adrp(uint32_t insn)
{
	return (insn & 0x9f000000) == 0x90000000;
}

static inline uint64_t arm_adrp_page(uint32_t insn, uint64_t address)
{
	uint64_t pages = (insn >> 5 & 0x7ffff) << 2 | (insn >> 29 & 3);

	return (address & ~0xfffULL) + ((int64_t)(pages << 43) >> 31);
}

/* debug_file.c */
/* Where a file of the same build may be, the best place first. `link` is a debuglink, or NULL. */
GPtrArray *elf_search_paths(const struct elf_search *search, const char *path, const char *build_id,
			    const char *link);
/* The separate debug file, or NULL. */
struct elf_image *elf_image_debug(struct elf_image *image);
bool elf_image_has_dwarf(const struct elf_image *image); /* Accepts NULL. */
/* Whether its file's name starts with that of `path`, as ls.debug does for /bin/ls. */
bool elf_image_is_named_like(const struct elf_image *image, const char *path);
/* Of its code. It tells builds apart that have no build id. */
uint32_t elf_image_checksum(struct elf_image *image);
/* The key under which a trace holds that, with the module's id. */
#define CHECKSUM_PROPERTY "module.%u.checksum"

/* zstd_sections.c: a new descriptor of the file, or of a copy whose DWARF libdw can read. */
int elf_image_unpacked(const struct elf_image *image);

/* elf_symbols.c */
void elf_image_load_symbols(struct elf_image *image);
/* A stripped function gets a name made from its address. NULL when no table holds the address. */
struct symbol *elf_image_symbol(struct elf_image *image, uint64_t address);

/* plt.c: appends the stubs, as NAME@plt, to image->aliases. */
void elf_image_add_stubs(struct elf_image *image);

/* unwind_ranges.c */
const GArray *elf_image_ranges(struct elf_image *image);

/* find_function.c: appends (as uint64_t) the entries of the functions of that name, if any. */
bool elf_image_find_function(struct elf_image *image, const char *name, GArray *entries);
/* Offers each of its functions. */
void elf_image_suggest(struct elf_image *image, struct suggestions *suggestions);

#endif
