/* SPDX-License-Identifier: MIT */
/* The ways into a fragment, and from the cache's code into its runtime. */
#ifndef SWTRACE_ENGINES_FAST_ARCH_X86_64_ENTRIES_H
#define SWTRACE_ENGINES_FAST_ARCH_X86_64_ENTRIES_H

#include "swtrace/engines/fast/arch/x86_64/assembler.h"
#include "swtrace/engines/fast/arch/x86_64/runtime.h"

void emit_stub(struct assembler *as, uint64_t pc, bool looks_up);
/* What comes before a fragment's first instruction. */
void emit_entries(struct assembler *as, struct emission *emission);
/* Leaves for an entry of the runtime, with `pc` in TARGET_REG. */
void emit_leap(struct assembler *as, uint64_t pc, unsigned int entry);

#endif
