/* SPDX-License-Identifier: MIT */
/*
 * A fragment before it is translated: one path through the program's code, with side exits, and
 * the register values that must be recorded along it. Each arch/NAME/ folder implements the calls.
 */
#ifndef SWTRACE_ENGINES_FAST_PLAN_H
#define SWTRACE_ENGINES_FAST_PLAN_H

#include <nrm.h>

#include "swtrace/engines/fast/layout.h"

#define MAX_INSN_OPERANDS 4

enum action {
	ACTION_COPY,
	ACTION_SYSTEM_CALL, /* Always a fragment of its own. */
	ACTION_BRANCH,
	ACTION_LOOP, /* A conditional branch that cannot be inverted. */
	ACTION_JUMP,
	ACTION_CALL,
	ACTION_INDIRECT_JUMP,
	ACTION_INDIRECT_CALL,
	ACTION_RETURN,
};

struct planned {
	struct machine_step *machine;
	uint64_t target; /* Of a direct branch, or the guess for an indirect one. */
	uint64_t named_address; /* A constant that it puts somewhere, or 0. */
	enum action action;
	bool stores; /* To memory, other than through the stack pointer. */
	bool stores_word; /* It does nothing else. */
	bool taken; /* The path follows this conditional or indirect branch. */
	uint8_t value_count; /* Of the record, up to and with this instruction. */
};

struct plan {
	struct machine_plan *machine;
	uint64_t start;
	bool records;
	bool with_data;
	bool with_registers, with_values; /* Set them after plan_start(). Both need the data. */
	/* It begins with an atomic instruction, whose time goes in a marker before its record. */
	bool timed;
	unsigned int count;
	unsigned int operand_count;
	unsigned int value_count;
	unsigned int effect_count;
	struct planned steps[MAX_FRAGMENT_INSNS];
	struct nrm_insn insns[MAX_FRAGMENT_INSNS];
	struct nrm_operand operands[MAX_FRAGMENT_INSNS * MAX_INSN_OPERANDS];
	struct nrm_effect effects[MAX_FRAGMENT_INSNS * NRM_MAX_INSN_EFFECTS];
};

struct plan *plan_new(void);
void plan_free(struct plan *plan);
void plan_start(struct plan *plan, uint64_t start, bool records, bool with_data);
/* False, leaving the path as it was, when the instruction has to be stepped or does not fit. */
bool plan_append(struct plan *plan, const uint8_t *bytes, size_t size, uint64_t address);
/* Takes the last instruction off. No other can be added after that. */
void plan_shorten(struct plan *plan);

/* Where the path goes on after an instruction, unless it ends there. */
static inline uint64_t plan_next(const struct plan *plan, unsigned int index)
{
	const struct planned *step = &plan->steps[index];

	if (step->taken || step->action == ACTION_JUMP || step->action == ACTION_CALL)
		return step->target;
	return plan->insns[index].address + plan->insns[index].length;
}

/* Leaves the mapping and the generation 0. It points into the plan. */
static inline struct nrm_block plan_block(const struct plan *plan)
{
	return (struct nrm_block){
		.insn_count = plan->count,
		.operand_count = plan->operand_count,
		.value_count = plan->value_count,
		.insns = plan->insns,
		.operands = plan->operands,
		.effects = plan->with_registers ? plan->effects : NULL,
	};
}

static inline unsigned int plan_marker_bytes(const struct plan *plan)
{
	return plan->timed ? MARKER_BYTES(MARKER_TIME) : 0;
}

/* What a run of its first `count` instructions adds to a thread's progress. */
static inline unsigned int plan_progress(const struct plan *plan, unsigned int count)
{
	if (!plan->records || !count)
		return count;
	return plan_marker_bytes(plan) + 4 + 8 * plan->steps[count - 1].value_count;
}

static inline bool action_is_indirect(enum action action)
{
	return action >= ACTION_INDIRECT_JUMP;
}

static inline bool plan_ends_at(const struct plan *plan, unsigned int index)
{
	const struct planned *step = &plan->steps[index];

	return step->action == ACTION_SYSTEM_CALL ||
	       (action_is_indirect(step->action) && !step->taken);
}

#endif
