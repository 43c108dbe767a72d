// SPDX-License-Identifier: MIT
#include "swtrace/system/program.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "swtrace/system/process.h"

/* False for a file that is no 64-bit ELF program. */
static bool read_elf_machine(const char *path, unsigned int *machine, bool *big_endian)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf64_Ehdr header;
	bool whole;

	if (fd < 0)
		return false;
	whole = read(fd, &header, sizeof(header)) == sizeof(header);
	close(fd);
	if (!whole || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64)
		return false;
	*big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
	*machine = *big_endian ? be16toh(header.e_machine) : le16toh(header.e_machine);
	return true;
}

static uint32_t arch_of_machine(unsigned int machine, bool big_endian)
{
	switch (machine) {
	case EM_X86_64:
		return NRM_ARCH_X86_64;
	case EM_PPC64:
		return big_endian ? NRM_ARCH_PPC64 : NRM_ARCH_PPC64LE;
	case EM_AARCH64:
		return big_endian ? 0 : NRM_ARCH_AARCH64;
	default:
		return 0;
	}
}

uint32_t program_native_arch(void)
{
	/* The linker puts our own ELF header here. */
	extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

	return arch_of_machine(__ehdr_start.e_machine,
			       __ehdr_start.e_ident[EI_DATA] == ELFDATA2MSB);
}

struct nrm_error *program_arch(const char *path, uint32_t *ret)
{
	unsigned int machine;
	bool big_endian;

	if (!read_elf_machine(path, &machine, &big_endian)) {
		*ret = program_native_arch();
		return NULL;
	}
	*ret = arch_of_machine(machine, big_endian);
	if (!*ret)
		return nrm_error_new("%s is for an architecture that no engine knows (ELF machine "
				     "%u); build it for x86-64, POWER or AArch64",
				     path, machine);
	return NULL;
}

bool program_gains_privileges(const char *path)
{
	struct stat file;

	if (process_may_trace_any() || stat(path, &file) || !S_ISREG(file.st_mode))
		return false;
	return ((file.st_mode & S_ISUID) && file.st_uid != geteuid()) ||
	       ((file.st_mode & S_ISGID) && file.st_gid != getegid()) ||
	       getxattr(path, "security.capability", NULL, 0) > 0;
}
