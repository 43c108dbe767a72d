/* SPDX-License-Identifier: MIT */
/* Translates a plan. The code changes no flag and touches nothing of the program's. */
#include "swtrace/engines/fast/arch/x86_64/emit.h"

#include <assert.h>

#define VALUE_OFFSET(slot) (4 + 8 * (int32_t)(slot))

/* Return addresses are pushed from a pool after the code, as that takes a single instruction. */
struct literal {
	uint32_t site;
	uint64_t value;
};

/* A way out that is kept off the main path. */
struct tail {
	uint32_t site;
	struct recipe state;
};

struct writer {
	struct assembler *as;
	struct emission *emission;
	const struct plan *plan;
	unsigned int tail_count;
	struct tail tails[MAX_FRAGMENT_INSNS];
	unsigned int literal_count;
	struct literal literals[MAX_FRAGMENT_INSNS];
};

static void exchange_pointer_and_rcx(struct assembler *as)
{
	put_registers(as, OP_EXCHANGE, true, X86_RCX, POINTER_REG);
	as->state.rcx_in_r11 = !as->state.rcx_in_r11;
	as->state.pointer = as->state.rcx_in_r11 ? X86_RCX : POINTER_REG;
}

static void reverse_pointer(struct assembler *as)
{
	put_bswap(as, X86_RCX);
	as->state.pointer_reversed = !as->state.pointer_reversed;
}

static void emit_indirect_entry(struct assembler *as, uint64_t pc)
{
	uint32_t match;

	as->state = recipe_at(0);
	as->state.pc_source = PC_IN_SLOT;
	as->state.saved |= REG_BIT(X86_RCX) | REG_BIT(TARGET_REG);
	as->state.indirect = true;
	put_constant(as, X86_RCX, -pc);
	put_memory(as, OP_LOAD, true, TARGET_REG, in_slot(SLOT(target)));
	put_memory(as, OP_LEA, true, X86_RCX, sum_of(X86_RCX, TARGET_REG));
	match = put_short_jump(as, OP_JRCXZ, false, 0);
	put_jump(as, CONDITION_ALWAYS, RUNTIME_INDIRECT);
	patch_short_jump(as, match);
	give_back(as, X86_RCX);
	give_back(as, TARGET_REG);
}

/* jecxz is the one conditional branch that needs no flag: here it tests r11's upper half. */
static void emit_entries(struct writer *writer)
{
	struct assembler *as = writer->as;
	uint64_t pc = writer->plan->insns[0].address;
	uint32_t full = as->offset;

	as->state = recipe_at(pc);
	as->state.pointer = X86_RCX;
	as->state.rcx_in_r11 = as->state.pointer_reversed = true;
	reverse_pointer(as);
	exchange_pointer_and_rcx(as);
	put_jump(as, CONDITION_ALWAYS, writer->emission->stub);
	pad_to(as, full + INDIRECT_ENTRY);
	emit_indirect_entry(as, pc);
	assert(as->offset == full + CHECKED_ENTRY);

	as->state = recipe_at(pc);
	exchange_pointer_and_rcx(as);
	reverse_pointer(as);
	put_short_jump(as, OP_JRCXZ, true, full);
	reverse_pointer(as);
	exchange_pointer_and_rcx(as);
	writer->emission->unchecked_entry = as->offset;
}

static void emit_end_of_comparison(struct assembler *as)
{
	put_bytes(as, "\x04\x7f", 2); /* add al, 127: overflows if seto stored a 1. */
	put_bytes(as, "\x9e", 1); /* sahf */
	as->state.flags_in_rax = false;
	give_back(as, X86_RAX);
	give_back(as, TARGET_REG);
}

/* Such a fragment is one stretch of code. */
static void emit_comparison(struct writer *writer)
{
	uint8_t code[MAX_FRAGMENT_INSNS * NRM_MAX_INSN_BYTES];
	const struct plan *plan = writer->plan;
	struct assembler *as = writer->as;
	uint32_t compare, changed;
	struct recipe comparing;
	int size = 0;

	for (unsigned int i = 0; i < plan->count; i++)
		for (unsigned int j = 0; j < plan->insns[i].length; j++)
			code[size++] = plan->insns[i].bytes[j];
	borrow(as, TARGET_REG);
	borrow(as, X86_RAX);
	put_bytes(as, "\x9f", 1); /* lahf */
	put_bytes(as, "\x0f\x90\xc0", 3); /* seto al */
	as->state.flags_in_rax = true;
	comparing = as->state;
	compare = put_short_jump(as, OP_JUMP_SHORT, false, 0);
	changed = as->offset;
	emit_end_of_comparison(as);
	put_jump(as, CONDITION_ALWAYS, writer->emission->stub);

	patch_short_jump(as, compare);
	as->state = comparing;
	put_constant(as, TARGET_REG, plan->insns[0].address);
	for (int at = 0, width = size < 4 ? 1 : 4; at < size; at += width) {
		int from = at + width > size ? size - width : at;

		put_memory(as, width == 1 ? OP_COMPARE_IMMEDIATE8 : OP_COMPARE_IMMEDIATE, false,
			   EXTENSION_COMPARE, at_register(TARGET_REG, from));
		put_data(as, code + from, width);
		put_jump(as, CONDITION_NOT_EQUAL, changed);
	}
	emit_end_of_comparison(as);
}

static struct address in_record(const struct assembler *as, int32_t offset)
{
	return in_buffer(as->state.pointer, offset - as->state.advance);
}

static void emit_capture(struct assembler *as, const struct planned *step,
			 const struct capture *capture)
{
	const ZydisDecodedInstruction *insn = &step->decoded.insn;
	struct address to = in_record(as, VALUE_OFFSET(capture->slot));
	enum x86_reg scratch;

	if (capture->file == X86_FILE_VECTOR) {
		put_vector_store(as, to, capture->number, capture->words * 8,
				 insn->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY);
		return;
	}
	if (capture->file == X86_FILE_GENERAL && capture->number != X86_FS_BASE) {
		put_memory(as, OP_STORE, true, capture->number, to);
		return;
	}
	scratch = relocate_scratch(as, step, ALL_REGISTERS);
	borrow(as, scratch);
	if (capture->file == X86_FILE_MASK)
		put_mask_to_register(as, scratch, capture->number,
				     __builtin_cpu_supports("avx512bw"));
	else
		put_memory(as, OP_LOAD, true, scratch, in_slot(SLOT(fs_base)));
	put_memory(as, OP_STORE, true, scratch, to);
	give_back(as, scratch);
}

static void emit_captures(struct assembler *as, const struct planned *step, bool after)
{
	for (unsigned int i = 0; i < step->capture_count; i++)
		if (step->captures[i].after == after)
			emit_capture(as, step, &step->captures[i]);
}

/* From here to the fragment's end, r11 is the program's. */
static void emit_pointer_move(struct writer *writer)
{
	enum x86_reg spare = plan_spare_register(writer->plan);
	struct assembler *as = writer->as;

	borrow(as, spare);
	put_registers(as, OP_LOAD, true, spare, POINTER_REG);
	as->state.pointer = spare;
	give_back(as, POINTER_REG);
}

/* Ends the record after `count` instructions. A path that goes on ends it again, further on. */
static void emit_commit(struct writer *writer, unsigned int count)
{
	struct assembler *as = writer->as;
	enum x86_reg pointer = as->state.pointer;
	int32_t size = (int32_t)count;

	if (writer->emission->flavour == FLAVOUR_RECORD) {
		size = VALUE_OFFSET(writer->plan->steps[count - 1].value_count);
		put_memory(as, OP_STORE_IMMEDIATE, false, 0, in_record(as, 0));
		put_data(as, &writer->emission->tokens[count], sizeof(uint32_t));
	}
	if (pointer != POINTER_REG)
		borrow(as, POINTER_REG);
	if (pointer != POINTER_REG || size != as->state.advance)
		put_memory(as, OP_LEA, true, POINTER_REG,
			   at_register(pointer, size - as->state.advance));
	as->state.advance = size;
	as->state.ended = count;
	as->state.pointer = POINTER_REG;
	if (pointer != POINTER_REG)
		give_back(as, pointer);
}

static void emit_link(struct writer *writer, unsigned int condition, uint64_t target)
{
	struct emission *emission = writer->emission;

	emission->exits[emission->exit_count++] =
		(struct fragment_exit){ target, put_jump(writer->as, condition, 0) };
}

static void defer_exit(struct writer *writer, uint32_t site)
{
	writer->tails[writer->tail_count++] = (struct tail){ site, writer->as->state };
}

static void emit_loop(struct writer *writer, unsigned int index)
{
	const struct planned *step = &writer->plan->steps[index];
	const ZydisDecodedInstruction *insn = &step->decoded.insn;
	struct assembler *as = writer->as;
	uint32_t taken = put_short_jump(as, insn->opcode, insn->address_width == 32, 0);
	uint32_t over;

	relocate_done(as, writer->plan, index);
	over = put_short_jump(as, OP_JUMP_SHORT, false, 0);
	patch_short_jump(as, taken);
	as->state.pc = step->target;
	defer_exit(writer, put_jump(as, CONDITION_ALWAYS, 0));
	patch_short_jump(as, over);
	relocate_done(as, writer->plan, index);
}

/* Ending the record before the branch saves the exit a jump, at a cost to the main path. */
static void emit_branch(struct writer *writer, unsigned int index)
{
	const struct planned *step = &writer->plan->steps[index];
	const ZydisDecodedInstruction *insn = &step->decoded.insn;
	uint64_t away =
		step->taken ? writer->plan->insns[index].address + insn->length : step->target;
	unsigned int leaves = (insn->opcode & 15) ^ step->taken;
	struct assembler *as = writer->as;

	if (index + 1 == writer->plan->count ||
	    (!writer->emission->hot && as->state.pointer == POINTER_REG)) {
		emit_commit(writer, index + 1);
		emit_link(writer, leaves, away);
	} else {
		uint32_t site = put_jump(as, leaves, 0);

		relocate_done(as, writer->plan, index);
		as->state.pc = away;
		defer_exit(writer, site);
	}
	relocate_done(as, writer->plan, index);
}

static void emit_push_of_return_address(struct writer *writer, unsigned int index)
{
	const struct nrm_insn *insn = &writer->plan->insns[index];
	struct assembler *as = writer->as;

	put_memory(as, OP_PUSH_OR_JUMP, false, EXTENSION_PUSH, at_register(BASE_RIP, 0));
	writer->literals[writer->literal_count++] =
		(struct literal){ as->offset - 4, insn->address + insn->length };
}

static void emit_lookup(struct writer *writer)
{
	struct assembler *as = writer->as;
	struct address slot = { .base = TARGET_REG, .index = X86_RCX, .shift = 2 };
	uint32_t returned = 0;

	if (!(as->state.saved & REG_BIT(X86_RCX)))
		borrow(as, X86_RCX);
	put_memory(as, OP_STORE, true, TARGET_REG, in_slot(SLOT(target)));
	as->state.pc_source = PC_IN_SLOT;
	if (writer->emission->watches_frame) {
		put_memory(as, OP_LOAD, true, X86_RCX, in_slot(SLOT(frame)));
		put_memory(as, OP_LEA, true, X86_RCX, sum_of(X86_RSP, X86_RCX));
		put_bswap(as, X86_RCX);
		returned = put_short_jump(as, OP_JRCXZ, true, 0);
	}
	put_registers(as, OP_ZERO_EXTEND_WORD, false, X86_RCX, TARGET_REG);
	put_memory(as, OP_LEA, true, TARGET_REG, at_register(BASE_RIP, 0));
	slot.displacement = TABLE_OFFSET(writer->emission->flavour);
	put_memory(as, OP_LOAD, false, X86_RCX, slot);
	put_memory(as, OP_LEA, true, X86_RCX, sum_of(TARGET_REG, X86_RCX));
	put_registers(as, OP_PUSH_OR_JUMP, false, EXTENSION_JUMP, X86_RCX);
	if (returned) {
		patch_short_jump(as, returned);
		put_jump(as, CONDITION_ALWAYS, RUNTIME_RETURNED);
	}
}

static void emit_guess(struct writer *writer, uint64_t guess)
{
	struct assembler *as = writer->as;
	uint32_t right;

	borrow(as, X86_RCX);
	put_constant(as, X86_RCX, -guess);
	put_memory(as, OP_LEA, true, X86_RCX, sum_of(X86_RCX, TARGET_REG));
	right = put_short_jump(as, OP_JRCXZ, false, 0);
	defer_exit(writer, put_jump(as, CONDITION_ALWAYS, 0));
	patch_short_jump(as, right);
	as->state.pc_source = PC_CONSTANT;
	as->state.indirect = false;
	give_back(as, X86_RCX);
	give_back(as, TARGET_REG);
}

static void emit_leaving(struct writer *writer)
{
	struct assembler *as = writer->as;

	if (as->state.ended != as->state.done)
		emit_commit(writer, as->state.done);
	if (as->state.indirect)
		emit_lookup(writer);
	else
		emit_link(writer, CONDITION_ALWAYS, as->state.pc);
}

static void emit_indirect(struct writer *writer, unsigned int index)
{
	const struct planned *step = &writer->plan->steps[index];
	int32_t dropped = (uint16_t)step->decoded.insn.raw.imm[0].value.u;
	struct assembler *as = writer->as;

	borrow(as, TARGET_REG);
	if (step->action != ACTION_RETURN) {
		relocate_destination(as, writer->plan, index);
	} else if (!dropped) {
		put_pop(as, TARGET_REG);
	} else {
		put_memory(as, OP_LOAD, true, TARGET_REG, at_register(X86_RSP, 0));
		put_memory(as, OP_LEA, true, X86_RSP, at_register(X86_RSP, 8 + dropped));
	}
	if (step->action == ACTION_INDIRECT_CALL)
		emit_push_of_return_address(writer, index);
	relocate_done(as, writer->plan, index);
	as->state.pc_source = PC_IN_REGISTER;
	as->state.indirect = true;
	if (step->taken)
		emit_guess(writer, step->target);
}

static void emit_insn(struct writer *writer, unsigned int index)
{
	const struct planned *step = &writer->plan->steps[index];
	struct assembler *as = writer->as;

	if (step->used & REG_BIT(POINTER_REG) && as->state.pointer == POINTER_REG)
		emit_pointer_move(writer);
	emit_captures(as, step, false);
	as->state.before_captured = true;
	if (action_is_indirect(step->action)) {
		emit_indirect(writer, index);
	} else if (step->action == ACTION_COPY) {
		relocate_copy(as, writer->plan, index);
		emit_captures(as, step, true);
	} else if (step->action == ACTION_BRANCH) {
		emit_branch(writer, index);
	} else if (step->action == ACTION_LOOP) {
		emit_loop(writer, index);
	} else {
		if (step->action == ACTION_CALL)
			emit_push_of_return_address(writer, index);
		relocate_done(as, writer->plan, index);
	}
	as->state.after_missing = false;
}

void emit_fragment(struct assembler *as, struct emission *emission)
{
	const struct plan *plan = emission->plan;
	struct writer writer;

	writer.as = as;
	writer.emission = emission;
	writer.plan = plan;
	writer.tail_count = writer.literal_count = emission->exit_count = 0;
	emit_entries(&writer);
	if (emission->verifies)
		emit_comparison(&writer);
	for (unsigned int i = 0; i < plan->count; i++)
		emit_insn(&writer, i);
	emit_leaving(&writer);
	for (unsigned int i = 0; i < writer.tail_count; i++) {
		patch_displacement(as, writer.tails[i].site, as->offset);
		as->state = writer.tails[i].state;
		emit_leaving(&writer);
	}
	if (writer.literal_count)
		pad_to(as, (as->offset + 7) & ~7U);
	for (unsigned int i = 0; i < writer.literal_count; i++) {
		patch_displacement(as, writer.literals[i].site, as->offset);
		put_data(as, &writer.literals[i].value, sizeof(uint64_t));
	}
}
