/* SPDX-License-Identifier: MIT */
/* What a system call does to the memory of the program that makes it. */
#ifndef LIBNRM_ISA_SYSCALLS_H
#define LIBNRM_ISA_SYSCALLS_H

#include <nrm.h>

struct nrm_finished_call {
	uint32_t arch;
	uint64_t number;
	const uint64_t *arguments;
	int64_t result;
	/* Reads the program's memory as the call left it. May be NULL. */
	bool (*read)(void *context, uint64_t address, void *buffer, size_t size);
	/* An address of 0 stands for a place that cannot be known without `read`. */
	void (*wrote)(void *context, uint64_t address, uint64_t size);
	void *context;
};

void nrm_syscall_writes(const struct nrm_finished_call *call);

#endif
