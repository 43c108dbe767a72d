/* SPDX-License-Identifier: MIT */
#include "swtrace/images/elf_image.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

static void elf_file_close(struct elf_file *file)
{
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
	g_free(file->memory);
	*file = (struct elf_file){ .fd = -1 };
}

static char *read_build_id(Elf *elf)
{
	const void *bytes;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
	GString *text = g_string_new(NULL);

	for (ssize_t i = 0; i < MIN(size, 64); i++)
		g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[i]);
	return g_string_free(text, false);
}

static struct elf_image *image_new(struct elf_file file, const char *path)
{
	struct elf_image *image;
	GElf_Ehdr header;

	if (!gelf_getehdr(file.elf, &header)) {
		elf_file_close(&file);
		return NULL;
	}
	image = g_new0(struct elf_image, 1);
	image->main = file;
	image->debug.fd = image->mini_debug.fd = -1;
	image->header = header;
	image->path = g_strdup(path);
	image->build_id = read_build_id(file.elf);
	image->names = g_string_chunk_new(4096);
	return image;
}

struct elf_image *elf_image_from_fd(int fd, const char *path)
{
	elf_version(EV_CURRENT);
	return image_new((struct elf_file){ .elf = elf_begin(fd, ELF_C_READ, NULL), .fd = fd },
			 path);
}

struct elf_image *elf_image_from_memory(void *bytes, size_t size, const char *path)
{
	elf_version(EV_CURRENT);
	return image_new(
		(struct elf_file){ .elf = elf_memory(bytes, size), .fd = -1, .memory = bytes },
		path);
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
	elf_file_close(&image->mini_debug);
	elf_file_close(&image->debug);
	elf_file_close(&image->main);
	g_free(image->build_id);
	g_free(image->path);
	g_free(image);
}

uint64_t elf_image_bias(struct elf_image *image, uint64_t start, uint64_t size, uint64_t offset)
{
	uint64_t bias = start - offset;
	GElf_Phdr segment;

	/* Segments may share a page of the file; the one with code is the one that matters. */
	for (int i = 0; gelf_getphdr(image->main.elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || segment.p_offset >= offset + size ||
		    segment.p_offset + segment.p_filesz <= offset)
			continue;
		bias = start - offset - (segment.p_vaddr - segment.p_offset);
		if (segment.p_flags & PF_X)
			break;
	}
	return bias;
}

static bool read_file(const struct elf_file *file, uint64_t offset, void *buffer, size_t size)
{
	const char *bytes;
	size_t total;

	if (file->fd >= 0)
		return pread(file->fd, buffer, size, offset) == (ssize_t)size;
	bytes = elf_rawfile(file->elf, &total);
	if (!bytes || offset > total || size > total - offset)
		return false;
	memcpy(buffer, bytes + offset, size);
	return true;
}

bool elf_image_read(struct elf_image *image, uint64_t address, void *buffer, size_t size)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(image->main.elf, i, &segment); i++) {
		uint64_t inside = address - segment.p_vaddr;

		if (segment.p_type == PT_LOAD && inside < segment.p_filesz &&
		    size <= segment.p_filesz - inside)
			return read_file(&image->main, segment.p_offset + inside, buffer, size);
	}
	return false;
}

uint64_t elf_image_number(const struct elf_image *image, const uint8_t *bytes, size_t size)
{
	bool big_endian = image->header.e_ident[EI_DATA] == ELFDATA2MSB;
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | bytes[big_endian ? i : size - 1 - i];
	return value;
}

Elf_Scn *elf_section_named(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t strings;

	if (!elf || elf_getshdrstrndx(elf, &strings))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
		    !g_strcmp0(elf_strptr(elf, strings, header->sh_name), name))
			return section;
	return NULL;
}

static uint32_t file_checksum(int fd)
{
	uint8_t buffer[65536];
	uint32_t sum = 0;
	ssize_t size;

	for (off_t at = 0; (size = pread(fd, buffer, sizeof(buffer), at)) > 0; at += size)
		sum = crc32(sum, buffer, size);
	return sum;
}

/* Frees `path`. The checksum decides only for an image without a build id. */
static bool try_debug_file(struct elf_image *image, char *path, uint32_t checksum)
{
	g_autofree char *owned = path, *build_id = NULL;
	struct elf_file file = { 0 };

	if (!g_file_test(owned, G_FILE_TEST_IS_REGULAR))
		return false;
	file.fd = open(owned, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (file.fd < 0)
		return false;
	file.elf = elf_begin(file.fd, ELF_C_READ, NULL);
	build_id = read_build_id(file.elf);
	if (*image->build_id ? strcmp(build_id, image->build_id) != 0
			     : file_checksum(file.fd) != checksum) {
		elf_file_close(&file);
		return false;
	}
	image->debug = file;
	return true;
}

static void find_debug_file(struct elf_image *image)
{
	g_autofree char *path =
		g_strconcat(g_getenv("PITRACE_DEBUG_PATH") ?: "", ":" SYSTEM_DEBUG_DIRECTORY, NULL);
	g_auto(GStrv) roots = g_strsplit(path, ":", -1);
	g_autofree char *folder = g_path_get_dirname(image->path);
	GElf_Word checksum = 0;
	const char *link = dwelf_elf_gnu_debuglink(image->main.elf, &checksum);
	const char *id = image->build_id;

	for (char **root = roots; *root && *id; root++)
		if (**root &&
		    try_debug_file(image,
				   g_strdup_printf("%s/.build-id/%.2s/%s.debug", *root, id, id + 2),
				   0))
			return;
	if (!link ||
	    try_debug_file(image, g_build_filename(folder, ".debug", link, NULL), checksum) ||
	    try_debug_file(image, g_build_filename(folder, link, NULL), checksum))
		return;
	for (char **root = roots; *root; root++)
		if (**root &&
		    (try_debug_file(image, g_build_filename(*root, folder, link, NULL), checksum) ||
		     try_debug_file(image, g_build_filename(*root, link, NULL), checksum)))
			return;
}

Elf *elf_image_debug(struct elf_image *image)
{
	if (!image->debug_sought)
		find_debug_file(image);
	image->debug_sought = true;
	return image->debug.elf;
}

/* Opening DWARF unpacks all of it, so do it only where it has unwind rules. */
static void open_debug_frame(struct elf_image *image)
{
	Elf *files[] = { image->main.elf, elf_image_debug(image) };
	GElf_Shdr header;

	for (size_t i = 0; i < G_N_ELEMENTS(files) && !image->dwarf; i++)
		if (elf_section_named(files[i], ".debug_frame", &header) ||
		    elf_section_named(files[i], ".zdebug_frame", &header))
			image->dwarf = dwarf_begin_elf(files[i], DWARF_C_READ, NULL);
	image->debug_frame_sought = true;
}

Dwarf_Frame *elf_image_frame(struct elf_image *image, uint64_t address)
{
	Dwarf_Frame *frame;

	if (!image->eh_frame && !image->debug_frame_sought)
		image->eh_frame = dwarf_getcfi_elf(image->main.elf);
	if (!dwarf_cfi_addrframe(image->eh_frame, address, &frame))
		return frame;
	if (!image->debug_frame_sought)
		open_debug_frame(image);
	return dwarf_cfi_addrframe(dwarf_getcfi(image->dwarf), address, &frame) ? NULL : frame;
}
