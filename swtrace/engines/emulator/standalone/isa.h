/* SPDX-License-Identifier: MIT */
/* What a plugin must know of the emulated instruction set, and of Linux's calls on it. */
#ifndef SWTRACE_ENGINES_EMULATOR_STANDALONE_ISA_H
#define SWTRACE_ENGINES_EMULATOR_STANDALONE_ISA_H

#include "libnrm/isa/aarch64.h"
#include "swtrace/engines/emulator/records.h"

/* Registers 0 to 31 are the general ones, by their encoding. */
enum isa_register {
	REGISTER_LINK = 32,
	REGISTER_XER,
	REGISTER_CONDITION,
	/* Where an exception came, and why. */
	REGISTER_INTERRUPTED,
	REGISTER_FAULT_ADDRESS,
	REGISTER_CAUSE,
	REGISTER_PAGE_TABLE,
	REGISTER_COUNT,
};

/* What a QEMU_ACCESS_SCALABLE instruction depends on, and may overwrite. */
union scalable_inputs {
	struct a64_scalable_state vectors;
	struct {
		uint64_t to, from, size;
	} block;
};

struct isa {
	uint32_t arch; /* enum nrm_arch_id */
	/* What QEMU calls each register; and, for version 1, its 64-bit word in the CPU state. */
	const char *names[REGISTER_COUNT];
	uint16_t (*word_of)(unsigned int id);
	uint8_t stack_pointer;
	bool has_link_register;
	uint8_t arguments[NRM_SYSCALL_ARGUMENTS]; /* Of a function. */
	struct {
		uint8_t number, result, arguments[NRM_SYSCALL_ARGUMENTS];
		int exit, exit_group, clone, execve, mmap, munmap, mremap, brk, sigaction,
			sigreturn, prctl, wait4, waitid;
	} calls;
	/* Fills in all but the bytes and the length. False when it cannot decode them. */
	bool (*describe)(struct qemu_insn *insn);
	/* Whether the instruction may change what virtual addresses stand for. */
	bool (*remaps)(const struct qemu_insn *insn);
	/* The access of a QEMU_ACCESS_COMPUTED or _RANGE instruction that has just run. */
	struct nrm_access (*compute)(const struct qemu_insn *insn);
	/* For QEMU_ACCESS_SCALABLE: before it runs, and after. The count is -1 when unknown. */
	void (*save_scalable)(const struct qemu_insn *insn, union scalable_inputs *ret);
	int (*list_scalable)(const struct qemu_insn *insn, const union scalable_inputs *before,
			     struct nrm_access out[NRM_MAX_INSN_ACCESSES]);
};

extern const struct isa isa_x86_64, isa_ppc64le, isa_ppc64, isa_aarch64;
/* The one that is emulated. */
extern const struct isa *isa;

/* The rule for instructions of a fixed length: one plain access of the decoded size. */
bool isa_describe_plainly(struct qemu_insn *insn);

static inline uint32_t isa_first_word(const struct qemu_insn *insn)
{
	return insn->bytes[0] | insn->bytes[1] << 8 | insn->bytes[2] << 16 |
	       (uint32_t)insn->bytes[3] << 24;
}

#endif
