/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/arch/x86_64/entries.h"

#include <assert.h>

/* Distances from a fragment's start. */
#define INDIRECT_ENTRY 32
#define MATCH_JUMP 64 /* The two bytes that a lookup takes when it has found its target. */
#define CHECKED_ENTRY 80

#define FRAGMENT_ALIGNMENT 16
#define CACHE_LINE 64

uint32_t translator_fragment_start(uint32_t offset, bool hot)
{
	uint32_t alignment = hot ? CACHE_LINE : FRAGMENT_ALIGNMENT;

	return ((offset + CHECKED_ENTRY + alignment - 1) & -alignment) - CHECKED_ENTRY;
}

struct patch translator_point_exit(uint32_t site, uint32_t to)
{
	return (struct patch){ site, to - (site + 4) };
}

/* The jump then leads to the next instruction, whose first two bytes stay as they are. */
struct patch translator_retire(uint32_t start)
{
	static const uint8_t bytes[] = { OP_JRCXZ, 0, OP_LOAD, 0x0d };
	struct patch patch = { start + MATCH_JUMP, 0 };

	__builtin_memcpy(&patch.word, bytes, sizeof(bytes));
	return patch;
}

/* One store, which comes after those of the code that it leads to. */
void translator_apply(uint8_t *place, uint32_t word)
{
	__asm__ volatile("movl %1, (%0)" : : "r"(place), "r"(word) : "memory");
}

void emit_leap(struct assembler *as, uint64_t pc, unsigned int entry)
{
	borrow(as, TARGET_REG);
	put_program_address(as, TARGET_REG, pc);
	put_fixed_jump(as, runtime_entries[entry]);
}

void emit_stub(struct assembler *as, uint64_t pc, bool looks_up)
{
	as->state = recipe_at(pc);
	emit_leap(as, pc, looks_up ? RUNTIME_LOOKUP : RUNTIME_MISS);
}

void translator_emit_stub(struct code *code, uint64_t pc, bool looks_up)
{
	struct assembler as = assembler_for(code, NO_PROBE);

	emit_stub(&as, pc, looks_up);
	code->size = as.offset - code->start;
}

/* Returns the site of the jump that is taken when this is the fragment that is sought. */
static uint32_t emit_indirect_entry(struct assembler *as, uint64_t pc)
{
	struct address chain = at_register(BASE_RIP, CHAIN_OFFSET((int32_t)as->code->start));
	uint32_t match;

	as->state = recipe_at(0);
	as->state.pc_source = PC_IN_SLOT;
	as->state.saved |= REG_BIT(X86_RCX) | REG_BIT(TARGET_REG);
	as->state.indirect = true;
	put_negated_address(as, X86_RCX, pc);
	put_memory(as, OP_LOAD, true, TARGET_REG, in_slot(SLOT(target)));
	put_memory(as, OP_LEA, true, X86_RCX, sum_of(X86_RCX, TARGET_REG));
	put_memory(as, OP_LOAD, true, TARGET_REG, in_slot(SAVED_SLOT(TARGET_REG)));
	assert(as->offset == as->code->start + MATCH_JUMP);
	match = put_short_jump(as, OP_JRCXZ, false, 0);
	put_memory(as, OP_LOAD, false, X86_RCX, chain);
	put_fixed_jump(as, runtime_entries[RUNTIME_FOLLOW]);
	return match;
}

/* Code that records little brings its limit closer, so that it too is given a time often. */
static int32_t unrecorded_progress(const struct plan *plan)
{
	int32_t bytes = (int32_t)plan_progress(plan, plan->count), count = (int32_t)plan->count;

	return plan->records && bytes < 2 * count ? TYPICAL_INSN_BYTES * count - bytes : 0;
}

/* jecxz is the one conditional branch that needs no flag: here it tests a difference's top half. */
void emit_entries(struct assembler *as, struct emission *emission)
{
	const struct plan *plan = emission->plan;
	int32_t unrecorded = unrecorded_progress(plan);
	uint32_t start = as->offset, match;

	as->state = recipe_at(plan->start);
	as->state.saved |= REG_BIT(X86_RCX);
	put_memory(as, OP_LEA, true, X86_RCX, at_register(BASE_RIP, start + INDIRECT_ENTRY));
	emit_leap(as, plan->start, RUNTIME_CHECKPOINT);
	pad_to(as, start + INDIRECT_ENTRY);
	match = emit_indirect_entry(as, plan->start);
	pad_to(as, start + CHECKED_ENTRY);

	as->state = recipe_at(plan->start);
	borrow(as, X86_RCX);
	patch_short_jump(as, match);
	put_memory(as, OP_LOAD, true, X86_RCX, in_slot(SLOT(limit)));
	put_memory(as, OP_LEA, true, X86_RCX, sum_of(X86_RCX, POINTER_REG));
	put_bswap(as, X86_RCX);
	put_short_jump(as, OP_JRCXZ, true, start);
	if (unrecorded) {
		put_memory(as, OP_LOAD, true, X86_RCX, in_slot(SLOT(limit)));
		put_memory(as, OP_LEA, true, X86_RCX, at_register(X86_RCX, unrecorded));
		put_memory(as, OP_STORE, true, X86_RCX, in_slot(SLOT(limit)));
	}
	give_back(as, X86_RCX);
	emission->entries =
		(struct entries){ INDIRECT_ENTRY, CHECKED_ENTRY, as->offset - start, 0 };
}
