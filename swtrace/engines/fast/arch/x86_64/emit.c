/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/arch/x86_64/emit.h"

#include "swtrace/engines/fast/arch/x86_64/entries.h"
#include "swtrace/engines/fast/arch/x86_64/relocate.h"

#define TOKEN_BYTES 4
#define HEADER(field) ((int32_t)offsetof(struct header, field) - HEADER_BYTES)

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
	emit_leap(as, plan->start, RUNTIME_MISS);

	patch_short_jump(as, compare);
	as->state = comparing;
	put_program_address(as, TARGET_REG, plan->start);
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

static void emit_flags_capture(struct assembler *as, struct address to)
{
	borrow(as, X86_RAX);
	put_bytes(as, "\x9f", 1); /* lahf */
	put_bytes(as, "\x0f\x90\xc0", 3); /* seto al */
	put_registers(as, OP_ZERO_EXTEND_WORD, false, X86_RAX, X86_RAX);
	put_memory(as, OP_STORE, true, X86_RAX, to);
	give_back(as, X86_RAX);
}

/* A load here faults just where the instruction would, and the thread then stands before that. */
static void emit_memory_capture(struct assembler *as, const struct planned *step,
				const struct capture *capture, struct address to)
{
	const struct x86_operand *operand = &step->machine->operands[capture->number];
	enum opcode load = operand->size == 1	? OP_ZERO_EXTEND_BYTE
			   : operand->size == 2 ? OP_ZERO_EXTEND_WORD
						: OP_LOAD;
	enum x86_reg scratch = relocate_scratch(as, step, ALL_REGISTERS), base = operand->base;
	bool far = operand->flags & NRM_OPERAND_RELATIVE;

	borrow(as, scratch);
	if (far) {
		base = capture->words > 1 ? relocate_scratch(as, step, ALL_REGISTERS) : scratch;
		if (base != scratch)
			borrow(as, base);
		put_program_address(as, base, operand->displacement);
	}
	for (int32_t word = 0; word < capture->words; word++, to.displacement += 8) {
		put_memory(as, load, operand->size >= 8, scratch,
			   (struct address){
				   .segment = operand->segment == X86_FS_BASE ? PREFIX_FS : 0,
				   .narrow = operand->flags & NRM_OPERAND_ADDRESS32,
				   .base = base,
				   .index = operand->index,
				   .shift = operand->shift,
				   .displacement =
					   (int32_t)((far ? 0 : operand->displacement) + 8L * word),
			   });
		put_memory(as, OP_STORE, true, scratch, to);
	}
	if (step->machine->uses_copy)
		put_memory(as, OP_STORE, true, scratch, in_slot(SLOT(copy)));
	if (far && base != scratch)
		give_back(as, base);
	give_back(as, scratch);
}

static void emit_capture(struct writer *writer, const struct planned *step,
			 const struct capture *capture)
{
	struct assembler *as = writer->as;
	int32_t values = (int32_t)plan_marker_bytes(writer->plan) + TOKEN_BYTES;
	const ZydisDecodedInstruction *insn = &step->machine->decoded.insn;
	struct address to = in_record(as, values + 8 * capture->slot);
	enum x86_reg scratch;

	if (capture->file == CAPTURE_MEMORY) {
		emit_memory_capture(as, step, capture, to);
		return;
	}
	if (capture->file == X86_FILE_MXCSR) {
		put_memory(as, OP_STORE_IMMEDIATE, true, 0, to);
		put_data(as, &(uint32_t){ 0 }, sizeof(uint32_t));
		put_memory(as, OP_SAVE_STATE, false, EXTENSION_STORE_MXCSR, to);
		return;
	}
	if (capture->file == X86_FILE_GENERAL && capture->number == X86_RFLAGS) {
		emit_flags_capture(as, to);
		return;
	}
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
		put_memory(as, OP_LOAD, true, scratch, in_slot(SLOT(thread_pointer)));
	put_memory(as, OP_STORE, true, scratch, to);
	give_back(as, scratch);
}

static void emit_captures(struct writer *writer, const struct planned *step, bool after)
{
	for (unsigned int i = 0; i < step->machine->capture_count; i++)
		if (step->machine->captures[i].after == after)
			emit_capture(writer, step, &step->machine->captures[i]);
}

/* The clock is read after the atomic instruction, and put before it: both then agree in order. */
static void emit_time(struct assembler *as)
{
	uint32_t alone;

	borrow(as, X86_RCX);
	put_memory(as, OP_LOAD, true, X86_RCX, at_register(BASE_RIP, HEADER(ordered)));
	put_memory(as, OP_STORE, true, X86_RCX, in_record(as, TOKEN_BYTES));
	alone = put_short_jump(as, OP_JRCXZ, false, 0);
	borrow(as, X86_RAX);
	borrow(as, X86_RDX);
	put_bytes(as, "\x0f\xae\xe8", 3); /* lfence */
	put_bytes(as, "\x0f\x31", 2); /* rdtsc */
	put_memory(as, OP_STORE, false, X86_RAX, in_record(as, TOKEN_BYTES));
	put_memory(as, OP_STORE, false, X86_RDX, in_record(as, TOKEN_BYTES + 4));
	give_back(as, X86_RDX);
	give_back(as, X86_RAX);
	patch_short_jump(as, alone);
	give_back(as, X86_RCX);
	put_memory(as, OP_STORE_IMMEDIATE, false, 0, in_record(as, 0));
	put_data(as, &(uint32_t){ MARKER_TIME }, sizeof(uint32_t));
	as->state.timed = true;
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
	int32_t size = (int32_t)plan_progress(writer->plan, count);

	if (writer->plan->records) {
		put_memory(as, OP_STORE_IMMEDIATE, false, 0,
			   in_record(as, (int32_t)plan_marker_bytes(writer->plan)));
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
	const ZydisDecodedInstruction *insn = &step->machine->decoded.insn;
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
	const ZydisDecodedInstruction *insn = &step->machine->decoded.insn;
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
	slot.displacement = TABLE_OFFSET((int32_t)writer->emission->flavour);
	put_memory(as, OP_LOAD, false, X86_RCX, slot);
	put_memory(as, OP_LEA, true, X86_RCX, sum_of(TARGET_REG, X86_RCX));
	put_registers(as, OP_PUSH_OR_JUMP, false, EXTENSION_JUMP, X86_RCX);
	if (returned) {
		patch_short_jump(as, returned);
		put_fixed_jump(as, runtime_entries[RUNTIME_RETURNED]);
	}
}

static void emit_guess(struct writer *writer, uint64_t guess)
{
	struct assembler *as = writer->as;
	uint32_t right;

	borrow(as, X86_RCX);
	put_negated_address(as, X86_RCX, guess);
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
	int32_t dropped = (uint16_t)step->machine->decoded.insn.raw.imm[0].value.u;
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

	if (step->machine->used & REG_BIT(POINTER_REG) && as->state.pointer == POINTER_REG)
		emit_pointer_move(writer);
	emit_captures(writer, step, false);
	as->state.before_captured = true;
	if (!index && step->machine->repeats)
		writer->emission->entries.repeating = as->offset - as->code->start;
	if (action_is_indirect(step->action)) {
		emit_indirect(writer, index);
	} else if (step->action == ACTION_COPY) {
		relocate_copy(as, writer->emission, index);
		emit_captures(writer, step, true);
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
	if (!index && writer->plan->timed)
		emit_time(as);
}

/* The runtime makes the call, and writes its record. */
static void emit_system_call(struct assembler *as, const struct emission *emission)
{
	borrow(as, X86_RCX);
	put_constant(as, X86_RCX, emission->tokens[1]);
	emit_leap(as, emission->plan->start, RUNTIME_CALL);
}

void emit_fragment(struct assembler *as, struct emission *emission)
{
	const struct plan *plan = emission->plan;
	struct writer writer;

	writer.as = as;
	writer.emission = emission;
	writer.plan = plan;
	writer.tail_count = writer.literal_count = emission->exit_count = 0;
	emit_entries(as, emission);
	if (!plan->count) {
		borrow(as, X86_RCX);
		emit_leap(as, plan->start, RUNTIME_FUNCTION);
		return;
	}
	if (emission->verifies)
		emit_comparison(&writer);
	if (plan->steps[0].action == ACTION_SYSTEM_CALL) {
		emit_system_call(as, emission);
		return;
	}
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
		note_relocation(as, as->offset, RELOCATE_ADDRESS);
		put_data(as, &writer.literals[i].value, sizeof(uint64_t));
	}
}

void translator_emit_fragment(struct code *code, struct emission *emission)
{
	struct assembler as = assembler_for(code, NO_PROBE);

	emit_fragment(&as, emission);
	code->size = as.offset - code->start;
}
