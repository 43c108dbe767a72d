/* SPDX-License-Identifier: MIT */
/*
 * For --regs and --values: chooses the values that tell what an instruction left in registers, and
 * what it loaded and stored. A value that the record has already, or a constant, costs nothing.
 */
#include "swtrace/engines/fast/arch/x86_64/machine.h"

static struct machine_step *current(const struct plan *plan)
{
	return plan->steps[plan->count].machine;
}

bool effects_can_follow(const struct x86_decoded *decoded, const struct x86_meaning *meaning)
{
	const ZydisDecodedInstruction *insn = &decoded->insn;

	/* Nothing can be captured behind a branch, so its effects must follow from before it. */
	if (insn->meta.branch_type && (insn->address_width != 64 || insn->operand_width != 64))
		return false;
	return !meaning->unlisted && insn->mnemonic != ZYDIS_MNEMONIC_STD &&
	       insn->mnemonic != ZYDIS_MNEMONIC_SYSCALL;
}

static void add_effect(struct plan *plan, uint8_t flags, unsigned int target, unsigned int size,
		       struct known known)
{
	plan->insns[plan->count].effect_count++;
	plan->effects[plan->effect_count++] = (struct nrm_effect){
		.addend = (int64_t)known.offset,
		.target = target,
		.flags = flags | (known.moves ? NRM_EFFECT_RELATIVE : 0),
		.size = size,
		.value = known.slot,
	};
}

static struct known in_slot_number(uint8_t slot)
{
	return (struct known){ .valid = true, .slot = slot };
}

static bool has_data(const struct plan *plan, const struct x86_operand *operand)
{
	return plan->with_values && !operand->twist && operand->size <= NRM_REGISTER_BYTES &&
	       (operand->form == NRM_OPERAND_PLAIN || operand->form == NRM_OPERAND_RANGE);
}

/* It is copied in words, or in one smaller piece. */
static bool can_copy(const struct x86_operand *operand)
{
	return operand->form == NRM_OPERAND_PLAIN &&
	       (operand->flags & NRM_OPERAND_RELATIVE ||
		(operand->displacement >= INT32_MIN &&
		 operand->displacement <= INT32_MAX - NRM_REGISTER_BYTES)) &&
	       (operand->size % 8 == 0 || operand->size == 1 || operand->size == 2 ||
		operand->size == 4);
}

static void copy_memory(struct plan *plan, unsigned int number, const struct x86_operand *operand,
			bool after)
{
	struct machine_step *step = current(plan);
	uint8_t slot = values_capture(plan, CAPTURE_MEMORY, number, (operand->size + 7) / 8, after);

	step->operands[number] = *operand;
	add_effect(plan, NRM_EFFECT_MEMORY, number, operand->size, in_slot_number(slot));
}

static struct known stored_value(struct plan *plan, const struct x86_meaning *meaning,
				 unsigned int size)
{
	if (meaning->source == X86_NO_REG)
		return (struct known){ true, meaning->relative, NRM_NO_VALUE, meaning->addend };
	if (meaning->source <= X86_R15)
		return values_of(plan, meaning->source);
	return in_slot_number(values_capture(plan, X86_FILE_VECTOR, meaning->source - X86_ID_VECTOR,
					     size < 16 ? 2 : size / 8, false));
}

static bool is_also_written(const struct x86_memory *memory, const struct x86_operand *load)
{
	const struct x86_operand *last = &memory->operands[memory->count - 1];

	return last->flags & NRM_OPERAND_WRITE && last->base == load->base &&
	       last->index == load->index && last->displacement == load->displacement;
}

/* Whether the instruction can take its one operand from the copy, and so gets what was recorded. */
static bool can_use_copy(const struct x86_decoded *decoded, const struct x86_memory *memory)
{
	const ZydisDecodedInstruction *insn = &decoded->insn;

	return memory->count == 1 && memory->operands->size <= 8 &&
	       insn->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
	       insn->attributes & ZYDIS_ATTRIB_HAS_MODRM && insn->raw.modrm.mod != 3 &&
	       insn->length + 6 <= NRM_MAX_INSN_BYTES;
}

/* Whether its flags, or its 32-bit result, can follow from its two operands. */
static bool is_simple(const ZydisDecodedInstruction *insn)
{
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_TEST:
		return true;
	case ZYDIS_MNEMONIC_MOV:
		return insn->operand_width == 32 && insn->raw.modrm.mod == 3;
	default:
		return false;
	}
}

static enum x86_reg low_general(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    (operand->reg.value >= ZYDIS_REGISTER_AH && operand->reg.value <= ZYDIS_REGISTER_BH))
		return X86_NO_REG;
	return x86_general_register(operand->reg.value);
}

/* As far as the operand's width goes. */
static struct known input_of(struct plan *plan, const ZydisDecodedOperand *operand)
{
	const struct machine_step *step = current(plan);
	enum x86_reg reg = low_general(operand);
	struct known known = { 0 };

	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		known = (struct known){ true, false, NRM_NO_VALUE, operand->imm.value.u };
	else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && step->uses_copy)
		known = in_slot_number(plan->effects[plan->effect_count - 1].value);
	else if (reg != X86_NO_REG && operand->size <= 32 && plan->machine->narrow[reg].valid)
		known = plan->machine->narrow[reg];
	else if (reg != X86_NO_REG)
		known = values_of(plan, reg);
	return known.moves ? (struct known){ 0 } : known;
}

static void find_inputs(struct plan *plan)
{
	const struct x86_decoded *decoded = &current(plan)->decoded;
	struct known *inputs = plan->machine->inputs;

	inputs[0] = inputs[1] = (struct known){ 0 };
	if (!is_simple(&decoded->insn))
		return;
	if (decoded->insn.mnemonic != ZYDIS_MNEMONIC_MOV) {
		inputs[0] = input_of(plan, &decoded->operands[0]);
		if (!inputs[0].valid)
			return;
	}
	inputs[1] = input_of(plan, &decoded->operands[1]);
}

void effects_before(struct plan *plan, const struct x86_memory *memory,
		    const struct x86_meaning *meaning)
{
	struct machine_step *step = current(plan);
	bool branches = plan->steps[plan->count].action != ACTION_COPY;

	if (plan->steps[plan->count].action == ACTION_LOOP)
		values_of(plan, X86_RCX);
	for (unsigned int i = 0; i < memory->count; i++) {
		const struct x86_operand *operand = &memory->operands[i];

		if (!has_data(plan, operand))
			continue;
		if (operand->flags & NRM_OPERAND_WRITE) {
			if (meaning->move == X86_MOVE_STORE)
				add_effect(plan, NRM_EFFECT_MEMORY, i, operand->size,
					   stored_value(plan, meaning, operand->size));
		} else if (meaning->move != X86_MOVE_LOAD && can_copy(operand) && !branches &&
			   !is_also_written(memory, operand)) {
			copy_memory(plan, i, operand, false);
			step->uses_copy = can_use_copy(&step->decoded, memory);
		}
	}
	find_inputs(plan);
}

/* The sum whose low half a 32-bit move, or an addition of a constant, leaves in its register. */
static struct known narrow_result(const struct plan *plan)
{
	const ZydisDecodedInstruction *insn = &current(plan)->decoded.insn;
	const struct known *inputs = plan->machine->inputs;
	struct known sum = inputs[0];

	if (insn->mnemonic == ZYDIS_MNEMONIC_MOV || !inputs[1].valid)
		return inputs[1];
	if (insn->operand_width != 32 || inputs[1].slot != NRM_NO_VALUE)
		return (struct known){ 0 };
	sum.offset += insn->mnemonic == ZYDIS_MNEMONIC_SUB ? -inputs[1].offset : inputs[1].offset;
	return sum;
}

/* The processors clear the adjust flag after logic, which their manuals leave open. */
static bool derive_flags(struct plan *plan)
{
	const struct x86_decoded *decoded = &current(plan)->decoded;
	ZydisMnemonic mnemonic = decoded->insn.mnemonic;
	struct known a = plan->machine->inputs[0], b = plan->machine->inputs[1];
	enum x86_reg reg = low_general(&decoded->operands[0]);

	if (reg != X86_NO_REG && (mnemonic == ZYDIS_MNEMONIC_AND || mnemonic == ZYDIS_MNEMONIC_OR ||
				  mnemonic == ZYDIS_MNEMONIC_XOR))
		a = b = plan->machine->known[reg];
	if (!a.valid || !b.valid || b.moves)
		return false;
	add_effect(plan, NRM_EFFECT_OPERATION, X86_RFLAGS, sizeof(uint64_t), a);
	struct nrm_effect *effect = &plan->effects[plan->effect_count - 1];

	effect->operation = mnemonic == ZYDIS_MNEMONIC_ADD ? NRM_OPERATION_ADD
			    : mnemonic == ZYDIS_MNEMONIC_SUB || mnemonic == ZYDIS_MNEMONIC_CMP
				    ? NRM_OPERATION_SUBTRACT
				    : NRM_OPERATION_AND;
	effect->width = decoded->operands[0].size / 8;
	effect->other = b.slot;
	effect->other_addend = (int64_t)b.offset;
	return true;
}

static bool derive_register(struct plan *plan, unsigned int id)
{
	if (id > X86_R15)
		return id == X86_RFLAGS && derive_flags(plan);
	struct known *narrow = &plan->machine->narrow[id];

	*narrow = plan->machine->known[id].valid ? (struct known){ 0 } : narrow_result(plan);
	if (narrow->valid)
		add_effect(plan, NRM_EFFECT_NARROW, id, sizeof(uint64_t), *narrow);
	return narrow->valid;
}

static struct known capture_written(struct plan *plan, const struct x86_register *reg)
{
	if (reg->file != X86_FILE_GENERAL || reg->number > X86_R15)
		return in_slot_number(
			values_capture(plan, reg->file, reg->number, (reg->size + 7) / 8, true));
	struct known *known = &plan->machine->known[reg->number];

	if (!known->valid)
		*known = in_slot_number(
			values_capture(plan, X86_FILE_GENERAL, reg->number, 1, true));
	return *known;
}

static bool address_survives(const struct x86_operand *operand, const struct x86_meaning *meaning)
{
	return (operand->base == X86_NO_REG || !(meaning->written >> operand->base & 1)) &&
	       (operand->index == X86_NO_REG || !(meaning->written >> operand->index & 1));
}

void effects_after(struct plan *plan, const struct x86_memory *memory,
		   const struct x86_meaning *meaning)
{
	struct x86_register written[X86_MAX_WRITTEN];
	unsigned int count = x86_written_registers(&current(plan)->decoded, written);
	struct known loaded = { 0 };

	for (unsigned int i = 0; i < count; i++) {
		unsigned int id = x86_register_id(written[i].file, written[i].number);

		if (derive_register(plan, id))
			continue;
		struct known known = capture_written(plan, &written[i]);

		add_effect(plan, id == X86_RFLAGS ? NRM_EFFECT_STATUS : 0, id, written[i].size,
			   known);
		if (meaning->move == X86_MOVE_LOAD && id == meaning->destination)
			loaded = known;
	}
	for (unsigned int i = 0; i < memory->count; i++) {
		struct x86_operand operand = memory->operands[i];
		bool pushes = meaning->stack_change < 0;

		if (!has_data(plan, &operand))
			continue;
		if (!(operand.flags & NRM_OPERAND_WRITE)) {
			if (loaded.valid)
				add_effect(plan, NRM_EFFECT_MEMORY, i, operand.size, loaded);
		} else if (meaning->move != X86_MOVE_STORE && can_copy(&operand) &&
			   (pushes || address_survives(&operand, meaning))) {
			operand.displacement = pushes ? 0 : operand.displacement;
			copy_memory(plan, i, &operand, true);
		}
	}
}
