/* SPDX-License-Identifier: MIT */
/* The archive that the guest starts from: its first process, and the modules that that loads. */
#ifndef SWTRACE_ENGINES_VM_INITRAMFS_H
#define SWTRACE_ENGINES_VM_INITRAMFS_H

#include "swtrace/engines/vm/kernel.h"

/*
 * Adds what the named modules depend on. One that has no file is taken to be built in; the guest
 * says so if it is not. `modules` ends with NULL.
 */
NRM_MUST_CHECK struct nrm_error *vm_initramfs_write(const char *path, const char *init,
						    const struct vm_kernel *kernel,
						    const char *const *modules);

#endif
