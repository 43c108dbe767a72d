/* SPDX-License-Identifier: MIT */
#include "swtrace/images/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define LARGEST_REBUILT (1UL << 30)

enum trust {
	TRUST_ALWAYS,
	TRUST_SAME_INODE,
	/* Overlay file systems show one identity in a process's maps and another to stat. */
	TRUST_OTHER_DEVICE,
};

/* Frees `path`. */
static int open_if(char *path, const struct image_region *region, enum trust trust)
{
	g_autofree char *owned = path;
	struct stat status;

	/* Opening a device could have effects. */
	if (stat(owned, &status) || !S_ISREG(status.st_mode))
		return -1;
	if (trust != TRUST_ALWAYS && region->inode && status.st_ino != region->inode &&
	    (trust == TRUST_SAME_INODE || status.st_dev == region->device))
		return -1;
	return open(owned, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

int mapped_file_open(pid_t pid, const struct region *region)
{
	const struct image_region *at = &region->at;
	int fd;

	/* An emulator's guest has addresses and paths of its own. */
	if (!at->inode)
		return open_if(g_strdup(at->path), at, TRUST_ALWAYS);
	fd = open_if(g_strdup_printf("/proc/%d/root%s", pid, at->path), at, TRUST_SAME_INODE);
	if (fd < 0)
		fd = open_if(g_strdup(at->path), at, TRUST_SAME_INODE);
	if (fd < 0)
		fd = open_if(g_strdup_printf("/proc/%d/exe", pid), at, TRUST_SAME_INODE);
	if (fd < 0)
		fd = open_if(g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid,
					     at->start, at->end),
			     at, TRUST_OTHER_DEVICE);
	if (fd < 0 && !region->deleted)
		fd = open_if(g_strdup_printf("/proc/%d/root%s", pid, at->path), at,
			     TRUST_OTHER_DEVICE);
	return fd;
}

/* The loader turns some addresses of the dynamic segment into run-time ones. */
static void undo_relocation(uint8_t *bytes, size_t size, uint64_t base)
{
	const Elf64_Ehdr *header = (const void *)bytes;

	if (header->e_type != ET_DYN || header->e_phoff > size ||
	    header->e_phnum * sizeof(Elf64_Phdr) > size - header->e_phoff)
		return;
	for (size_t i = 0; i < header->e_phnum; i++) {
		Elf64_Phdr segment;
		Elf64_Dyn entry;

		memcpy(&segment, bytes + header->e_phoff + i * sizeof(segment), sizeof(segment));
		if (segment.p_type != PT_DYNAMIC || segment.p_offset > size ||
		    segment.p_filesz > size - segment.p_offset)
			continue;
		for (size_t at = 0; at + sizeof(entry) <= segment.p_filesz; at += sizeof(entry)) {
			memcpy(&entry, bytes + segment.p_offset + at, sizeof(entry));
			if ((entry.d_tag == DT_SYMTAB || entry.d_tag == DT_STRTAB) &&
			    entry.d_un.d_ptr >= base)
				entry.d_un.d_ptr -= base;
			memcpy(bytes + segment.p_offset + at, &entry, sizeof(entry));
		}
	}
}

static bool is_readable_part(const struct image_region *part, const struct image_region *of)
{
	return of->inode && part->inode == of->inode && part->device == of->device &&
	       (part->protection & PROT_READ) && part->file_offset < LARGEST_REBUILT &&
	       part->end - part->start < LARGEST_REBUILT;
}

struct elf_image *mapped_file_rebuild(pid_t pid, const struct nrm_ranges *regions,
				      const struct region *region)
{
	g_autofree uint8_t *bytes = NULL;
	uint64_t size = 0, base = 0;
	Elf64_Ehdr *header;

	FOR_EACH_REGION(each, regions) {
		const struct image_region *part = &each->at;

		if (!is_readable_part(part, &region->at))
			continue;
		size = MAX(size, part->file_offset + part->end - part->start);
		if (!base && !part->file_offset)
			base = part->start;
	}
	if (!base || size < sizeof(*header))
		return NULL;
	bytes = g_malloc0(size);
	header = (void *)bytes;
	FOR_EACH_REGION(each, regions) {
		const struct image_region *part = &each->at;
		struct iovec there = { GSIZE_TO_POINTER(part->start), part->end - part->start };

		if (!is_readable_part(part, &region->at))
			continue;
		if (process_vm_readv(pid,
				     &(struct iovec){ bytes + part->file_offset, there.iov_len }, 1,
				     &there, 1, 0) < 0 ||
		    memcmp(header->e_ident, ELFMAG "\2", SELFMAG + 1) != 0)
			return NULL;
	}
	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
	undo_relocation(bytes, size, base);
	return elf_image_from_memory(g_steal_pointer(&bytes), size, region->at.path);
}
