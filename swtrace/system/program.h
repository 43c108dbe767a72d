/* SPDX-License-Identifier: MIT */
/* Facts about a program's file that decide whether and how it can be traced. */
#ifndef SWTRACE_SYSTEM_PROGRAM_H
#define SWTRACE_SYSTEM_PROGRAM_H

#include "libnrm/error.h"

/* The enum nrm_arch_id of a program file; ours for a script or a 32-bit program. */
NRM_MUST_CHECK struct nrm_error *program_arch(const char *path, uint32_t *ret);
uint32_t program_native_arch(void);
/* Whether running it raises our privileges, which the kernel refuses to a traced process. */
bool program_gains_privileges(const char *path);

#endif
