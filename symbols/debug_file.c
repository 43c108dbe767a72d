/* SPDX-License-Identifier: MIT */
/* Finds other files of the same build: a binary that has moved, and its separate debug file. */
#include <elfutils/libdwelf.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "symbols/elf_image.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

GPtrArray *elf_search_paths(const struct elf_search *search, const char *path, const char *build_id,
			    const char *link)
{
	g_autofree char *all =
		g_strjoin(":", search->folders ?: "", g_getenv("PITRACE_DEBUG_PATH") ?: "",
			  SYSTEM_DEBUG_FOLDER, NULL);
	g_auto(GStrv) roots = g_strsplit(all, ":", -1);
	g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

	if (link) {
		g_ptr_array_add(paths, g_build_filename(folder, ".debug", link, NULL));
		g_ptr_array_add(paths, g_build_filename(folder, link, NULL));
	}
	for (char **each = roots; *each; each++) {
		g_autofree char *root = **each ? g_canonicalize_filename(*each, NULL) : NULL;

		if (!root)
			continue;
		g_ptr_array_add(paths, g_strdup(root));
		g_ptr_array_add(paths, g_build_filename(root, path, NULL));
		g_ptr_array_add(paths, g_build_filename(root, name, NULL));
		g_ptr_array_add(paths, g_strdup_printf("%s/%s.debug", root, name));
		if (link) {
			g_ptr_array_add(paths, g_build_filename(root, folder, link, NULL));
			g_ptr_array_add(paths, g_build_filename(root, link, NULL));
		}
		if (strlen(build_id) > 2)
			g_ptr_array_add(paths, g_strdup_printf("%s/.build-id/%.2s/%s.debug", root,
							       build_id, build_id + 2));
	}
	return paths;
}

bool elf_image_is_named_like(const struct elf_image *image, const char *path)
{
	g_autofree char *own = g_path_get_basename(image->path), *name = g_path_get_basename(path);

	return g_str_has_prefix(own, name);
}

static uint32_t add_to_checksum(uint32_t sum, int fd, uint64_t start, uint64_t size)
{
	uint8_t buffer[65536];
	ssize_t got;

	for (uint64_t done = 0;
	     (got = pread(fd, buffer, MIN(sizeof(buffer), size - done), start + done)) > 0;
	     done += got)
		sum = crc32(sum, buffer, got);
	return sum;
}

/* The first segment may hold the file's header, which stripping changes. */
uint32_t elf_image_checksum(struct elf_image *image)
{
	GElf_Shdr header;
	uint32_t sum = 0;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS &&
		    (header.sh_flags & SHF_EXECINSTR))
			sum = add_to_checksum(sum, image->fd, header.sh_offset, header.sh_size);
	return sum;
}

/* Without a build id it takes the checksum in the link, or the same code, or else its bounds. */
static bool is_same_build(struct elf_image *image, struct elf_image *other)
{
	GElf_Word linked;
	bool has_link = dwelf_elf_gnu_debuglink(image->elf, &linked);
	GElf_Shdr own = { 0 }, others = { 0 };

	if (*image->build_id)
		return !strcmp(image->build_id, other->build_id);
	if (has_link && add_to_checksum(0, other->fd, 0, UINT64_MAX) == linked)
		return true;
	if (!elf_section_header(image->elf, ".text", &own) ||
	    !elf_section_header(other->elf, ".text", &others) || own.sh_addr != others.sh_addr ||
	    own.sh_size != others.sh_size)
		return false;
	return others.sh_type == SHT_NOBITS
		       ? !has_link
		       : elf_image_checksum(image) == elf_image_checksum(other);
}

bool elf_image_has_dwarf(const struct elf_image *image)
{
	GElf_Shdr header;

	return image && (elf_section_named(image->elf, ".debug_info", &header) ||
			 elf_section_named(image->elf, ".zdebug_info", &header));
}

/* One with DWARF, or else one with a symbol table. */
static void find_debug_file(struct elf_image *image)
{
	GElf_Word unused;
	g_autoptr(GPtrArray) paths = elf_search_paths(&image->search, image->path, image->build_id,
						      dwelf_elf_gnu_debuglink(image->elf, &unused));

	for (size_t i = 0; i < paths->len && !elf_image_has_dwarf(image->debug); i++) {
		struct elf_image *other = elf_image_open(paths->pdata[i]);
		GElf_Shdr header;

		if (other &&
		    (elf_image_has_dwarf(other) ||
		     (!image->debug && elf_section_named(other->elf, ".symtab", &header))) &&
		    (is_same_build(image, other) ||
		     (image->search.any_build && elf_image_is_named_like(other, image->path)))) {
			elf_image_free(image->debug);
			image->debug = other;
		} else {
			elf_image_free(other);
		}
	}
}

struct elf_image *elf_image_debug(struct elf_image *image)
{
	if (!image->debug_sought)
		find_debug_file(image);
	image->debug_sought = true;
	return image->debug;
}
