/* SPDX-License-Identifier: MIT */
/* Translates a plan. The code changes no flag and touches nothing of the program's. */
#ifndef SWTRACE_ENGINES_FAST_ARCH_X86_64_EMIT_H
#define SWTRACE_ENGINES_FAST_ARCH_X86_64_EMIT_H

#include "swtrace/engines/fast/arch/x86_64/assembler.h"

void emit_fragment(struct assembler *as, struct emission *emission);

#endif
