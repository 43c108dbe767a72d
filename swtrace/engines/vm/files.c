/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libnrm/isa/arch.h"
#include "swtrace/engines/emulator/parts.h"
#include "swtrace/system/program.h"

/* Each takes a slot of the guest's PCI bus. */
#define MAX_SHARES 20
#define DEFAULT_DISK_FOLDER "/mnt"

void vm_add(GPtrArray *list, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_ptr_array_add(list, g_strdup_vprintf(format, arguments));
	va_end(arguments);
}

void vm_add_words(GPtrArray *list, const char *words)
{
	g_auto(GStrv) split = g_strsplit(words, " ", -1);

	for (char **word = split; *word; word++)
		vm_add(list, "%s", *word);
}

char *vm_sysroot(const struct trace_options *options)
{
	g_autofree char *cross =
		g_build_filename("/usr", nrm_arch_find(options->arch)->triplet, NULL);
	const char *named = options->sysroot ? options->sysroot : g_getenv("QEMU_LD_PREFIX");
	char *root = options->arch == program_native_arch() ? NULL
							    : realpath(named ? named : cross, NULL);

	if (root && strcmp(root, "/") == 0)
		g_clear_pointer(&root, free);
	return root;
}

static void export_folder(struct vm_plan *plan, const char *name, const char *folder, bool writable)
{
	g_autoptr(GString) options = g_string_new("local,security_model=none,multidevs=remap");

	qemu_append_option(options, "id", name);
	qemu_append_option(options, "readonly", writable ? "off" : "on");
	qemu_append_option(options, "path", folder);
	vm_add(plan->emulator, "-fsdev");
	vm_add(plan->emulator, "%s", options->str);
	vm_add(plan->emulator, "-device");
	vm_add(plan->emulator, "virtio-9p-pci,fsdev=%s,mount_tag=%s", name, name);
}

static bool lies_within(const char *path, const char *folder)
{
	size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

	return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

static bool lies_within_any(const char *path, const GPtrArray *folders)
{
	for (unsigned int i = 0; i < folders->len; i++) {
		if (lies_within(path, folders->pdata[i]))
			return true;
	}
	return false;
}

static int by_length(const void *a, const void *b)
{
	return (int)strlen(*(char *const *)a) - (int)strlen(*(char *const *)b);
}

static struct nrm_error *add_folder(GPtrArray *folders, const char *named)
{
	char *folder = realpath(named, NULL);

	if (folder)
		g_ptr_array_add(folders, folder);
	if (!folder || !g_file_test(folder, G_FILE_TEST_IS_DIR))
		return nrm_error_remedy(nrm_error_os(folder ? ENOTDIR : errno,
						     "cannot share %s with the guest", named),
					"name a folder that exists");
	return NULL;
}

/* Fills `shared` with the outermost of the folders. */
static struct nrm_error *plan_shares(const struct trace_options *options, struct vm_plan *plan,
				     GPtrArray *shared)
{
	g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(free);
	const GPtrArray *named = options->vm.shares;

	NRM_TRY(add_folder(folders, "."));
	vm_add(plan->settings, "folder=%s", (char *)folders->pdata[0]);
	for (unsigned int i = 0; named && i < named->len; i++)
		NRM_TRY(add_folder(folders, named->pdata[i]));
	g_ptr_array_sort(folders, by_length);
	for (unsigned int i = 0; i < folders->len; i++) {
		const char *folder = folders->pdata[i];
		g_autofree char *name = g_strdup_printf("share%u", shared->len);

		if (lies_within_any(folder, shared))
			continue;
		if (shared->len == MAX_SHARES)
			return nrm_error_new(
				"the guest takes at most %d shared folders; share one that holds several",
				MAX_SHARES);
		export_folder(plan, name, folder, true);
		vm_add(plan->settings, "share=%s", folder);
		vm_add(shared, "%s", folder);
	}
	return NULL;
}

static void plan_scratch(struct vm_plan *plan, GPtrArray *writable)
{
	const char *const places[] = { "/tmp", "/var/tmp", g_get_tmp_dir() };

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		g_autofree char *folder = realpath(places[i], NULL);

		if (!folder || lies_within_any(folder, writable))
			continue;
		vm_add(plan->settings, "scratch=%s", folder);
		vm_add(writable, "%s", folder);
	}
}

static struct nrm_error *find_file_system(const char *image, const char **ret)
{
	static const struct {
		const char *type, *magic;
		off_t offset;
	} known[] = {
		{ "xfs", "XFSB", 0 },
		{ "btrfs", "_BHRfS_M", 0x10040 },
		{ "f2fs", "\x10\x20\xf5\xf2", 0x400 },
		{ "ext4", "\x53\xef", 0x438 },
	};
	int fd = open(image, O_RDWR | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return nrm_error_remedy(
			nrm_error_os(errno, "cannot write the disk image %s", image),
			"make one with: mkfs.ext4 FILE 1G");
	*ret = NULL;
	for (size_t i = 0; !*ret && i < G_N_ELEMENTS(known); i++) {
		char bytes[9] = "";

		if (pread(fd, bytes, strlen(known[i].magic), known[i].offset) > 0 &&
		    strcmp(bytes, known[i].magic) == 0)
			*ret = known[i].type;
	}
	close(fd);
	if (!*ret)
		return nrm_error_new(
			"%s is no raw image of an ext4, xfs, btrfs or f2fs file system without partitions; make one with: mkfs.ext4 FILE 1G",
			image);
	return NULL;
}

static struct nrm_error *plan_disk(const char *named, struct vm_plan *plan)
{
	const char *colon = access(named, F_OK) ? g_strrstr(named, ":/") : NULL;
	const char *folder = colon ? colon + 1 : DEFAULT_DISK_FOLDER, *type = NULL;
	g_autofree char *file = g_strndup(named, colon ? (size_t)(colon - named) : strlen(named));
	g_autofree char *image = g_canonicalize_filename(file, NULL);
	g_autoptr(GString) options = g_string_new("if=none,id=disk,format=raw");

	NRM_TRY(find_file_system(file, &type));
	if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
		return nrm_error_new(
			"there is no folder %s to mount the disk on; name one with --vm-disk IMAGE:/FOLDER",
			folder);
	qemu_append_option(options, "file", image);
	vm_add(plan->emulator, "-drive");
	vm_add(plan->emulator, "%s", options->str);
	vm_add_words(plan->emulator, "-device virtio-blk-pci,drive=disk");
	vm_add(plan->settings, "disk=%s", folder);
	vm_add(plan->settings, "disk-type=%s", type);
	/* File systems ask for their checksums only when they are mounted. */
	vm_add_words(plan->modules, "virtio_blk crc32c_generic crc32_generic");
	vm_add(plan->modules, "%s", type);
	return NULL;
}

struct nrm_error *vm_plan_files(const struct trace_options *options, struct vm_plan *plan)
{
	g_autoptr(GPtrArray) writable = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *sysroot = vm_sysroot(options);

	vm_add_words(plan->modules, "9pnet_virtio 9p overlay");
	export_folder(plan, "host", "/", false);
	/* An overlay takes no layer that lies within another, so the guest gets the files twice. */
	if (sysroot) {
		export_folder(plan, "sysroot", "/", false);
		vm_add(plan->settings, "sysroot=%s", sysroot);
	}
	NRM_TRY(plan_shares(options, plan, writable));
	plan_scratch(plan, writable);
	return options->vm.disk ? plan_disk(options->vm.disk, plan) : NULL;
}
