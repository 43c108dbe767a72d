/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_TRACER_ARCH_AARCH64_ADDRESS_H
#define SWTRACE_TRACER_ARCH_AARCH64_ADDRESS_H

#include "swtrace/tracer/arch.h"

/* For the groups of loads and stores outside SVE; the thread is at the instruction. */
uint64_t address_of_access(uint32_t word, unsigned int size, const struct cpu *cpu);
/* The general registers that it depends on, with bit 31 for the stack pointer. */
uint32_t address_registers(uint32_t word);

#endif
