/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/kernel.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <utime.h>

#include "libnrm/isa/arch.h"
#include "swtrace/system/program.h"

#define X86_MAGIC_OFFSET 0x202
#define ARM_MAGIC_OFFSET 56
/* The note of a kernel that can start without its decompressor: the type, then the owner. */
#define PVH_NOTE "\x12\0\0\0Xen"

char *vm_cache_path(const char *name)
{
	return g_build_filename(g_get_user_cache_dir(), "pitrace", "vm", name, NULL);
}

bool vm_cache_store(const char *path, const void *bytes, size_t size)
{
	g_autofree char *folder = g_path_get_dirname(path);

	return g_mkdir_with_parents(folder, 0700) == 0 &&
	       g_file_set_contents(path, bytes, (gssize)size, NULL);
}

void vm_kernel_clear(struct vm_kernel *kernel)
{
	g_clear_pointer(&kernel->image, g_free);
	g_clear_pointer(&kernel->modules, g_free);
}

/* They lie beside the image; or beside boot/, under the release that ends the image's name. */
static char *modules_of(const char *image)
{
	static const char *const places[] = { "../lib/modules", "../usr/lib/modules" };
	g_autofree char *folder = g_path_get_dirname(image);
	g_autofree char *name = g_path_get_basename(image);
	g_autofree char *list = g_build_filename(folder, "modules.order", NULL);
	const char *release = strchr(name, '-');

	if (g_file_test(list, G_FILE_TEST_EXISTS))
		return g_steal_pointer(&folder);
	for (size_t i = 0; release && i < G_N_ELEMENTS(places); i++) {
		g_autofree char *path = g_build_filename(folder, places[i], release + 1, NULL);

		if (g_file_test(path, G_FILE_TEST_IS_DIR))
			return g_steal_pointer(&path);
	}
	return NULL;
}

/* Kernels for clouds lack the file system through which the guest sees this machine's files. */
static bool may_serve(const char *image)
{
	g_autofree char *folder = g_path_get_dirname(image);
	g_autofree char *path =
		g_strdup_printf("%s/config%s", folder, strchr(strrchr(image, '/'), '-'));
	g_autofree char *options = NULL;

	return access(image, R_OK) == 0 && (!g_file_get_contents(path, &options, NULL, NULL) ||
					    strstr(options, "\nCONFIG_9P_FS="));
}

/* The running release if that will do, and otherwise the newest. */
static char *choose_image(const char *root, bool any)
{
	g_autofree char *folder = g_build_filename(root, "boot", NULL);
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
	struct utsname running = { 0 };
	char *best = NULL;

	uname(&running);
	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		g_autofree char *path = g_build_filename(folder, name, NULL);

		if (!g_pattern_match_simple("vmlinu?-*", name) || !(any || may_serve(path)))
			continue;
		if (best && g_str_has_suffix(best, running.release))
			break;
		if (!best || g_str_has_suffix(path, running.release) ||
		    strverscmp(path, best) > 0) {
			g_free(best);
			best = g_steal_pointer(&path);
		}
	}
	return best;
}

/* 0 when its start does not say. */
static uint32_t arch_of(const uint8_t *start)
{
	const Elf64_Ehdr *header = (const void *)start;
	const struct nrm_arch *arch = nrm_arch_from_elf(header->e_machine, false);

	if (memcmp(start, ELFMAG, SELFMAG) == 0)
		return arch ? arch->id : 0;
	if (memcmp(start + X86_MAGIC_OFFSET, "HdrS", 4) == 0)
		return NRM_ARCH_X86_64;
	/* QEMU unpacks an image from gzip, or from a loader for EFI, only for Arm. */
	if (memcmp(start + ARM_MAGIC_OFFSET, "ARM\x64", 4) == 0 ||
	    memcmp(start, "\x1f\x8b", 2) == 0 || memcmp(start + 4, "zimg", 4) == 0)
		return NRM_ARCH_AARCH64;
	return 0;
}

static struct nrm_error *check_image(const char *image, uint32_t arch)
{
	_Alignas(Elf64_Ehdr) uint8_t start[1024] = { 0 };
	int fd = open(image, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	int code = fd < 0 || read(fd, start, sizeof(start)) < 0 ? errno : 0;

	close(fd);
	if (code)
		return nrm_error_remedy(
			nrm_error_os(code, "cannot read the kernel %s", image),
			"check --vm-kernel, or fetch one with: pi_fetch_kernel.sh %s",
			nrm_arch_name(arch));
	if (arch_of(start) != arch)
		return nrm_error_coded(
			ENOEXEC,
			"%s is no Linux kernel for %s; name a vmlinuz file, or fetch one with: pi_fetch_kernel.sh %s",
			image, nrm_arch_name(arch), nrm_arch_name(arch));
	return NULL;
}

struct nrm_error *vm_kernel_find(const char *named, uint32_t arch, struct vm_kernel *ret)
{
	g_autofree char *fetched = vm_cache_path(nrm_arch_name(arch));

	*ret = (struct vm_kernel){ 0 };
	if (named) {
		g_autofree char *path = realpath(named, NULL);

		ret->image = path ? choose_image(path, true) : NULL;
		ret->image = ret->image ? ret->image : g_strdup(path ? path : named);
	} else {
		ret->image = arch == program_native_arch() ? choose_image("/", false) : NULL;
		ret->image = ret->image ? ret->image : choose_image(fetched, false);
	}
	if (!ret->image)
		return nrm_error_coded(
			ENOENT,
			"/boot has no readable %s kernel with CONFIG_9P_FS; name one with --vm-kernel, or fetch one with: pi_fetch_kernel.sh %s",
			nrm_arch_name(arch), nrm_arch_name(arch));
	ret->modules = modules_of(ret->image);
	return check_image(ret->image, arch);
}

GBytes *vm_unpack_elf(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf *elf = fd >= 0 && elf_version(EV_CURRENT) ? dwelf_elf_begin(fd) : NULL;
	size_t size = 0;
	const char *start = elf && elf_kind(elf) == ELF_K_ELF ? elf_rawfile(elf, &size) : NULL;
	GBytes *bytes = start ? g_bytes_new(start, size) : NULL;

	elf_end(elf);
	close(fd);
	return bytes;
}

/* Under emulation an x86 kernel takes longer to unpack itself than to boot. */
char *vm_kernel_boot_image(const struct vm_kernel *kernel, uint32_t arch)
{
	g_autoptr(GBytes) unpacked = NULL;
	g_autofree char *name = NULL;
	g_autofree char *path = NULL;
	struct stat file;

	if (arch != NRM_ARCH_X86_64 || stat(kernel->image, &file))
		return g_strdup(kernel->image);
	name = g_strdup_printf("vmlinux-%jx-%jx-%jx", (uintmax_t)file.st_ino,
			       (uintmax_t)file.st_size, (uintmax_t)file.st_mtime);
	path = vm_cache_path(name);
	if (utime(path, NULL) == 0)
		return g_steal_pointer(&path);
	unpacked = vm_unpack_elf(kernel->image);
	if (unpacked &&
	    memmem(g_bytes_get_data(unpacked, NULL), g_bytes_get_size(unpacked), PVH_NOTE,
		   sizeof(PVH_NOTE)) &&
	    vm_cache_store(path, g_bytes_get_data(unpacked, NULL), g_bytes_get_size(unpacked)))
		return g_steal_pointer(&path);
	return g_strdup(kernel->image);
}
