/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_TRACER_ARCH_X86_64_REGISTERS_H
#define SWTRACE_TRACER_ARCH_X86_64_REGISTERS_H

#include <sys/user.h>

#include "libnrm/isa/x86_64.h"
#include "swtrace/tracer/arch.h"

#define X86_TRAP_FLAG 0x100ULL

/* A field of struct user_regs_struct in a struct cpu. */
#define CPU_FIELD(cpu, field) \
	((cpu)->raw[offsetof(struct user_regs_struct, field) / sizeof(uint64_t)])

uint64_t cpu_get(const struct cpu *cpu, enum x86_reg reg);
void cpu_set(struct cpu *cpu, enum x86_reg reg, uint64_t value);

/* A register of a stopped thread, of any file but the general one. */
bool cpu_read_register(pid_t tid, enum x86_file file, unsigned int number,
		       uint8_t out[X86_REGISTER_BYTES]);

#endif
