/* SPDX-License-Identifier: GPL-2.0-only */
/* Shared by the x86-64 files. */
#ifndef PITRACE_X86_H
#define PITRACE_X86_H

#include "calls.h"
#include "compat.h"
#include "probes.h"
#include "window.h"

/* The little that must be known before an instruction runs. The collector decodes the rest. */
enum pi_trait {
	PI_PUSHES_FLAGS = 1 << 0,
	PI_POPS_FLAGS = 1 << 1,
	PI_INTERRUPT_RETURN = 1 << 2,
	PI_REPEATS = 1 << 3,
	PI_USES_FS = 1 << 4,
	PI_USES_GS = 1 << 5,
	PI_VECTOR_ADDRESSED = 1 << 6, /* Its accesses depend on a mask or an index vector. */
	PI_UNSAFE = 1 << 7, /* A trap near it could find the processor in no state to take it. */
};

/* The traits of what has run, given where the trap came. */
static inline u16 pi_insn_traits_run(const struct pi_insn *insn, unsigned long next)
{
	return next - insn->address - 1 < insn->shadow_bytes ? 0 : insn->traits;
}

/* insn.c */
/* Both read the instruction at `address`, and leave insn->stack alone. */
void pi_insn_read_user(struct pi_insn *insn, unsigned long address);
void pi_insn_read_kernel(struct pi_insn *insn, unsigned long address);
/* Records the state in `regs`; `insn` is NULL when nothing becomes pending. */
void pi_insn_record(struct pi_task *task, struct pt_regs *regs, const struct pi_insn *insn,
		    u8 flags);

/* vectors.c. Records the vector registers of the mode that `flags` names. */
int pi_vectors_init(void);
void pi_vectors_exit(void);
void pi_vectors_record(struct pi_task *task, u8 flags);

/* repeat.c. In a trap between the rounds of a `rep` instruction: runs more of them at once. */
void pi_repeat_hurry(const struct pi_insn *insn, struct pt_regs *regs);

/* user.c. Returns whether the trap was ours alone. */
bool pi_user_trap(struct pi_task *task, struct pt_regs *regs);
void pi_user_return(struct pi_probe *probe, struct pt_regs *regs);

/* kernel.c */
void pi_kernel_trap(struct pi_task *task, struct pt_regs *regs);
/* The stepped iretq has reached user mode. */
void pi_kernel_left(struct pi_task *task, struct pt_regs *regs);
void pi_kernel_fault(struct pi_probe *probe, unsigned long address, struct pt_regs *regs);
void pi_kernel_interrupt(struct pi_probe *probe, int vector, bool tick);

#endif
