/* SPDX-License-Identifier: MIT */
/* Unpacks the debug sections that are compressed with zstd, which libelf 0.188 cannot. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>
#include <zstd.h>

#include "symbols/elf_image.h"

#define COMPRESSED_WITH_ZSTD 2

static bool is_packed(Elf_Scn *section, GElf_Chdr *packing)
{
	return gelf_getchdr(section, packing) && packing->ch_type == COMPRESSED_WITH_ZSTD;
}

/* Appends the section's contents to the copy, and points the copy's header of it there. */
static bool unpack(const struct elf_image *image, Elf_Scn *section, uint64_t size, int copy)
{
	const Elf_Data *packed = elf_rawdata(section, NULL);
	g_autofree void *plain = g_try_malloc(size);
	off_t end = (lseek(copy, 0, SEEK_END) + 15) & -16;
	GElf_Shdr header;
	Elf_Data data = { &header, ELF_T_SHDR, EV_CURRENT, sizeof(header), 0, 0 };

	if (!plain || !packed || !gelf_getshdr(section, &header) ||
	    ZSTD_decompress(plain, size, (const char *)packed->d_buf + sizeof(Elf64_Chdr),
			    packed->d_size - sizeof(Elf64_Chdr)) != size)
		return false;
	for (size_t done = 0; done < size;) {
		ssize_t written = pwrite(copy, (char *)plain + done, size - done, end + done);

		if (written <= 0)
			return false;
		done += written;
	}
	header.sh_flags &= ~SHF_COMPRESSED;
	header.sh_offset = end;
	header.sh_size = size;
	return elf64_xlatetof(&data, &data, image->header.e_ident[EI_DATA]) &&
	       pwrite(copy, &header, sizeof(header),
		      image->header.e_shoff + elf_ndxscn(section) * sizeof(header)) > 0;
}

int elf_image_unpacked(const struct elf_image *image)
{
	GElf_Chdr packing;
	off_t copied = 0;
	int copy = -1;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		if (gelf_getclass(image->elf) != ELFCLASS64 || !is_packed(section, &packing))
			continue;
		if (copy < 0)
			copy = memfd_create("unpacked", MFD_CLOEXEC);
		while (sendfile(copy, image->fd, &copied, 1 << 30) > 0)
			continue;
		if (!unpack(image, section, packing.ch_size, copy))
			break;
	}
	return copy >= 0 ? copy : fcntl(image->fd, F_DUPFD_CLOEXEC, 0);
}
