/* SPDX-License-Identifier: MIT */
#include "symbols/elf_image.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define LONGEST_BUILD_ID 64

char *build_id_text(const void *bytes, ssize_t size)
{
	GString *text = g_string_new(NULL);

	for (ssize_t i = 0; i < MIN(size, LONGEST_BUILD_ID); i++)
		g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[i]);
	return g_string_free(text, false);
}

static struct elf_image *image_new(int fd, void *memory, size_t size, const char *path)
{
	struct elf_image *image = g_new0(struct elf_image, 1);
	const void *id = NULL;
	ssize_t id_size;

	elf_version(EV_CURRENT);
	image->elf = memory ? elf_memory(memory, size) : elf_begin(fd, ELF_C_READ, NULL);
	image->fd = fd;
	image->memory = memory;
	image->path = g_strdup(path);
	image->names = g_string_chunk_new(4096);
	if (!gelf_getehdr(image->elf, &image->header)) {
		elf_image_free(image);
		return NULL;
	}
	id_size = dwelf_elf_gnu_build_id(image->elf, &id);
	image->build_id = build_id_text(id, id_size);
	return image;
}

int regular_file_open(const char *path)
{
	return g_file_test(path, G_FILE_TEST_IS_REGULAR)
		       ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
		       : -1;
}

struct elf_image *elf_image_open(const char *path)
{
	return elf_image_from_fd(regular_file_open(path), path);
}

struct elf_image *elf_image_from_fd(int fd, const char *path)
{
	return fd < 0 ? NULL : image_new(fd, NULL, 0, path);
}

struct elf_image *elf_image_from_memory(void *bytes, size_t size, const char *path)
{
	return image_new(-1, bytes, size, path);
}

struct elf_image *elf_image_vdso_at(const void *bytes, size_t size)
{
	struct elf_image *image = elf_image_from_memory(g_memdup2(bytes, size), size, "[vdso]");

	if (image)
		image->vdso = true;
	return image;
}

struct elf_image *elf_image_vdso(void)
{
	const Elf64_Ehdr *header = GSIZE_TO_POINTER(getauxval(AT_SYSINFO_EHDR));

	return header ? elf_image_vdso_at(header, header->e_shoff + (size_t)header->e_shnum *
									    header->e_shentsize)
		      : NULL;
}

void elf_image_free(struct elf_image *image)
{
	if (!image)
		return;
	if (image->eh_frame)
		dwarf_cfi_end(image->eh_frame);
	dwarf_end(image->dwarf);
	g_clear_pointer(&image->aliases, g_array_unref);
	g_clear_pointer(&image->symbols, g_array_unref);
	g_clear_pointer(&image->ranges, g_array_unref);
	g_string_chunk_free(image->names);
	elf_image_free(image->debug_frame);
	elf_image_free(image->mini_debug);
	elf_image_free(image->debug);
	elf_end(image->elf);
	if (image->fd >= 0)
		close(image->fd);
	g_free(image->memory);
	g_free(image->build_id);
	g_free(image->path);
	g_free(image);
}

uint64_t elf_image_bias(struct elf_image *image, uint64_t start, uint64_t size, uint64_t offset)
{
	uint64_t bias = start - offset;
	GElf_Phdr segment;

	/* Segments may share a page of the file; the one with code is the one that matters. */
	for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || segment.p_offset >= offset + size ||
		    segment.p_offset + segment.p_filesz <= offset)
			continue;
		bias = start - offset - (segment.p_vaddr - segment.p_offset);
		if (segment.p_flags & PF_X)
			break;
	}
	return bias;
}

static bool read_file(const struct elf_image *image, uint64_t offset, void *buffer, size_t size)
{
	const char *bytes;
	size_t total;

	if (image->fd >= 0)
		return pread(image->fd, buffer, size, offset) == (ssize_t)size;
	bytes = elf_rawfile(image->elf, &total);
	if (!bytes || offset > total || size > total - offset)
		return false;
	memcpy(buffer, bytes + offset, size);
	return true;
}

bool elf_image_segment(struct elf_image *image, uint64_t address, GElf_Phdr *ret)
{
	for (int i = 0; gelf_getphdr(image->elf, i, ret); i++)
		if (ret->p_type == PT_LOAD && address - ret->p_vaddr < ret->p_filesz)
			return true;
	return false;
}

bool elf_image_read(struct elf_image *image, uint64_t address, void *buffer, size_t size)
{
	GElf_Phdr segment;

	return elf_image_segment(image, address, &segment) &&
	       size <= segment.p_vaddr + segment.p_filesz - address &&
	       read_file(image, segment.p_offset + address - segment.p_vaddr, buffer, size);
}

Elf_Scn *elf_section_header(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t strings;

	if (!elf || elf_getshdrstrndx(elf, &strings))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) &&
		    !g_strcmp0(elf_strptr(elf, strings, header->sh_name), name))
			return section;
	return NULL;
}

Elf_Scn *elf_section_named(Elf *elf, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = elf_section_header(elf, name, header);

	return section && header->sh_type != SHT_NOBITS ? section : NULL;
}

const struct go_table *elf_image_go_table(struct elf_image *image)
{
	/* A C linker merges it into the last of these, anywhere. */
	static const char *const homes[] = { ".gopclntab", ".data.rel.ro.gopclntab",
					     ".data.rel.ro" };
	GElf_Shdr header, text = { 0 };

	if (!image->go_sought && (elf_section_header(image->elf, ".go.buildinfo", &header) ||
				  elf_section_header(image->elf, *homes, &header))) {
		elf_section_header(image->elf, ".text", &text);
		for (size_t i = 0; i < G_N_ELEMENTS(homes) && !image->go.count; i++) {
			const Elf_Data *data =
				elf_rawdata(elf_section_named(image->elf, homes[i], &header), NULL);

			for (size_t at = 0; data && at < data->d_size && !image->go.count; at += 8)
				go_table_open((const char *)data->d_buf + at, data->d_size - at,
					      text.sh_addr, &image->go);
		}
	}
	image->go_sought = true;
	return image->go.count ? &image->go : NULL;
}

static bool has_debug_frame(const struct elf_image *image)
{
	GElf_Shdr header;

	return image && (elf_section_named(image->elf, ".debug_frame", &header) ||
			 elf_section_named(image->elf, ".zdebug_frame", &header));
}

/* Opening DWARF unpacks all of it, so do it only where it has unwind rules. */
static void open_debug_frame(struct elf_image *image)
{
	const struct elf_image *holder = has_debug_frame(image) ? image : elf_image_debug(image);

	if (has_debug_frame(holder))
		image->debug_frame = elf_image_from_fd(elf_image_unpacked(holder), holder->path);
	if (image->debug_frame)
		image->dwarf = dwarf_begin_elf(image->debug_frame->elf, DWARF_C_READ, NULL);
	image->debug_frame_sought = true;
}

Dwarf_Frame *elf_image_frame(struct elf_image *image, uint64_t address)
{
	Dwarf_Frame *frame;

	if (!image->eh_frame && !image->debug_frame_sought)
		image->eh_frame = dwarf_getcfi_elf(image->elf);
	if (!dwarf_cfi_addrframe(image->eh_frame, address, &frame))
		return frame;
	if (!image->debug_frame_sought)
		open_debug_frame(image);
	return dwarf_cfi_addrframe(dwarf_getcfi(image->dwarf), address, &frame) ? NULL : frame;
}
