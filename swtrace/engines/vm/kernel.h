/* SPDX-License-Identifier: MIT */
/* Finds a kernel for the guest, and makes the files that it boots from. */
#ifndef SWTRACE_ENGINES_VM_KERNEL_H
#define SWTRACE_ENGINES_VM_KERNEL_H

#include <glib.h>

#include "libnrm/error.h"

typedef struct vm_kernel {
	char *image;
	char *modules; /* Its folder in lib/modules, or NULL. */
} vm_kernel_t;

/* A path in this user's cache for the vm engine. Free it with g_free(). */
char *vm_cache_path(const char *name);
/* Keeps bytes there, if it can. */
bool vm_cache_store(const char *path, const void *bytes, size_t size);

/* `named` is an image, the folder of an unpacked package, or NULL. */
NRM_MUST_CHECK struct nrm_error *vm_kernel_find(const char *named, uint32_t arch,
						struct vm_kernel *ret);
void vm_kernel_clear(struct vm_kernel *kernel);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vm_kernel_t, vm_kernel_clear)
/* What to give the emulator: the image, unpacked if that saves time. Free it with g_free(). */
char *vm_kernel_boot_image(const struct vm_kernel *kernel, uint32_t arch);
/* The bytes of an ELF file, which may be compressed, or be within an x86 boot image; or NULL. */
GBytes *vm_unpack_elf(const char *path);

#endif
