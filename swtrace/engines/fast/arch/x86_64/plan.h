/* SPDX-License-Identifier: MIT */
/*
 * A fragment before it is translated: one path through the program's code, with side exits, and
 * the register values that must be recorded along it.
 */
#ifndef SWTRACE_ENGINES_FAST_PLAN_H
#define SWTRACE_ENGINES_FAST_PLAN_H

#include "swtrace/engines/fast/arch/x86_64/layout.h"

enum action {
	ACTION_COPY,
	ACTION_BRANCH, /* jcc */
	ACTION_LOOP, /* loop and jrcxz, which have only a short form. */
	ACTION_JUMP,
	ACTION_CALL,
	ACTION_INDIRECT_JUMP,
	ACTION_INDIRECT_CALL,
	ACTION_RETURN,
};

/* A register to store in the record. */
struct capture {
	uint8_t file; /* enum x86_file */
	uint8_t number;
	uint8_t slot;
	uint8_t words;
	bool after; /* Once the instruction has run. */
};

#define MAX_CAPTURES 8

struct planned {
	struct x86_decoded decoded;
	uint64_t target; /* Of a direct branch, or the guess for an indirect one. */
	enum action action;
	uint32_t used; /* General registers that it reads or writes. */
	bool stores; /* To memory, other than through the stack pointer. */
	bool resumable;
	bool taken; /* The path follows this conditional or indirect branch. */
	uint8_t value_count; /* Of the record, up to and with this instruction. */
	uint8_t capture_count;
	struct capture captures[MAX_CAPTURES];
};

/* A register holds value[slot] + offset; with NRM_NO_VALUE, a constant. */
struct known {
	bool valid;
	uint8_t slot;
	uint64_t offset;
};

struct plan {
	bool with_data;
	unsigned int count;
	unsigned int operand_count;
	unsigned int value_count;
	uint32_t used;
	struct known known[X86_FS_BASE + 1];
	struct planned steps[MAX_FRAGMENT_INSNS];
	struct nrm_insn insns[MAX_FRAGMENT_INSNS];
	struct nrm_operand operands[MAX_FRAGMENT_INSNS * X86_MAX_OPERANDS];
};

void plan_start(struct plan *plan, bool with_data);
/* False, leaving the path as it was, when the instruction has to be stepped or does not fit. */
bool plan_append(struct plan *plan, const uint8_t *bytes, size_t size, uint64_t address);
/* Where the path goes on after an instruction, unless it ends there. */
uint64_t plan_next(const struct plan *plan, unsigned int index);
/* A register that no instruction uses, to stand in for r11 when one uses that. */
enum x86_reg plan_spare_register(const struct plan *plan);
/* Leaves the mapping and the generation 0. It points into the plan. */
struct nrm_block plan_block(const struct plan *plan);

static inline bool action_is_indirect(enum action action)
{
	return action >= ACTION_INDIRECT_JUMP;
}

static inline bool plan_ends_at(const struct plan *plan, unsigned int index)
{
	return action_is_indirect(plan->steps[index].action) && !plan->steps[index].taken;
}

/* values.c: fills in the operands and captures of steps[count], or returns false. */
bool values_assign(struct plan *plan, const struct x86_memory *memory);

#endif
