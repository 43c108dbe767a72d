/* SPDX-License-Identifier: MIT */
/* Moves the program's instructions into the cache, where rip has another value. */
#ifndef SWTRACE_ENGINES_FAST_ARCH_X86_64_RELOCATE_H
#define SWTRACE_ENGINES_FAST_ARCH_X86_64_RELOCATE_H

#include "swtrace/engines/fast/arch/x86_64/assembler.h"

void relocate_copy(struct assembler *as, const struct emission *emission, unsigned int index);
/* Loads an indirect branch's destination into TARGET_REG, which is borrowed. */
void relocate_destination(struct assembler *as, const struct plan *plan, unsigned int index);
/* A register that may be borrowed around the instruction, from those in `allowed`. */
enum x86_reg relocate_scratch(const struct assembler *as, const struct planned *step,
			      uint32_t allowed);
/* Notes that the instruction has run. */
void relocate_done(struct assembler *as, const struct plan *plan, unsigned int index);

#endif
