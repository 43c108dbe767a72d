/* SPDX-License-Identifier: MIT */
/*
 * Chooses the register values that a record holds. A register that differs from a recorded one by
 * a known amount is not recorded again: the amount goes into the operand's displacement.
 */
#include <string.h>

#include "swtrace/engines/fast/arch/x86_64/machine.h"

/* A gather's indexes and mask, with its base and segment. */
#define MAX_INSN_VALUES 14
/* With its results, and the data of its operands. */
#define MAX_INSN_VALUES_WITH_EFFECTS 48
#define MAX_ADDRESS_VALUES 64 /* Of a fragment. */

uint8_t values_capture(struct plan *plan, unsigned int file, unsigned int number,
		       unsigned int words, bool after)
{
	struct planned *step = &plan->steps[plan->count];
	uint8_t slot = plan->value_count;

	step->machine->captures[step->machine->capture_count++] =
		(struct capture){ file, number, slot, words, after };
	plan->value_count += words;
	return slot;
}

static struct known capture_general(struct plan *plan, enum x86_reg reg, bool after)
{
	return (struct known){ .valid = true,
			       .slot = values_capture(plan, X86_FILE_GENERAL, reg, 1, after) };
}

static struct known constant(uint64_t value)
{
	return (struct known){ .valid = true, .slot = NRM_NO_VALUE, .offset = value };
}

static struct known module_address(uint64_t address)
{
	struct known known = constant(address);

	known.moves = true;
	return known;
}

struct known values_of(struct plan *plan, enum x86_reg reg)
{
	if (reg == X86_NO_REG)
		return constant(0);
	if (!plan->machine->known[reg].valid)
		plan->machine->known[reg] = capture_general(plan, reg, false);
	return plan->machine->known[reg];
}

/* Vector registers are stored as a whole xmm, ymm or zmm. */
static uint8_t capture_vector(struct plan *plan, unsigned int number, unsigned int bytes)
{
	return values_capture(plan, X86_FILE_VECTOR, number, bytes < 16 ? 2 : bytes / 8, false);
}

static struct nrm_operand convert(struct plan *plan, const struct x86_operand *source)
{
	bool gather = source->form == NRM_OPERAND_GATHER;
	struct known base, index;
	struct nrm_operand operand = {
		.size = source->size,
		.form = source->form,
		.flags = source->flags,
		.segment = values_of(plan, source->segment).slot,
		.shift = source->shift,
		.extra = NRM_NO_VALUE,
		.lanes = source->lanes,
	};

	if (source->form == NRM_OPERAND_RANGE)
		plan->machine->known[source->base] = capture_general(plan, source->base, false);
	/* Only the base may move with the module: an index is scaled, and added to another. */
	if (!gather && source->index != X86_NO_REG && plan->machine->known[source->index].moves)
		plan->machine->known[source->index] = (struct known){ 0 };
	base = values_of(plan, source->base);
	index = values_of(plan, gather ? X86_NO_REG : source->index);
	operand.flags |= base.moves ? NRM_OPERAND_RELATIVE : 0;
	operand.base = base.slot;
	operand.index = index.slot;
	operand.displacement =
		(int64_t)(source->displacement + base.offset + (index.offset << source->shift));
	if (gather)
		operand.index = capture_vector(
			plan, source->index,
			source->lanes * (source->flags & NRM_OPERAND_INDEX32 ? 4 : 8));
	if (source->form == NRM_OPERAND_RANGE)
		operand.extra = capture_general(plan, source->base, true).slot;
	else if (source->flags & NRM_OPERAND_SIGN_MASK)
		operand.extra = capture_vector(plan, source->extra, source->lanes * source->size);
	else if (gather || source->form == NRM_OPERAND_MASKED)
		operand.extra = values_capture(plan, X86_FILE_MASK, source->extra, 1, false);
	return operand;
}

static bool is_constant(const struct plan *plan, enum x86_reg reg)
{
	const struct known *known = &plan->machine->known[reg];

	return known->valid && !known->moves && known->slot == NRM_NO_VALUE;
}

/* The dynamic loader's xsave and xrstor follow the constants that give their size. */
static bool untwist(const struct plan *plan, struct x86_operand *operand)
{
	if (operand->twist == X86_TWIST_NONE)
		return true;
	if ((operand->twist != X86_TWIST_XSAVE && operand->twist != X86_TWIST_XSAVE_COMPACT) ||
	    !is_constant(plan, X86_RAX) || !is_constant(plan, X86_RDX))
		return false;
	operand->size = x86_xstate_size(plan->machine->known[X86_RDX].offset << 32 |
						(uint32_t)plan->machine->known[X86_RAX].offset,
					operand->twist == X86_TWIST_XSAVE_COMPACT);
	return true;
}

static struct known plus(struct known known, uint64_t amount)
{
	known.offset += amount;
	return known;
}

static struct known address_in(const struct plan *plan, const ZydisDecodedOperandMem *address)
{
	const struct nrm_insn *insn = &plan->insns[plan->count];

	if (address->index != ZYDIS_REGISTER_NONE)
		return (struct known){ 0 };
	if (address->base == ZYDIS_REGISTER_RIP)
		return module_address(insn->address + insn->length + address->disp.value);
	if (ZydisRegisterGetClass(address->base) != ZYDIS_REGCLASS_GPR64)
		return (struct known){ 0 };
	return plus(plan->machine->known[x86_general_register(address->base)], address->disp.value);
}

/* What the first operand, which is the general register `reg`, will hold. */
static struct known result_of(const struct plan *plan, const struct x86_decoded *decoded,
			      enum x86_reg reg)
{
	const ZydisDecodedOperand *source = &decoded->operands[1];
	ZydisMnemonic mnemonic = decoded->insn.mnemonic;
	bool immediate = source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	bool from_register = source->type == ZYDIS_OPERAND_TYPE_REGISTER;
	unsigned int width = decoded->operands[0].size;
	struct known unknown = { 0 };

	if (width < 32)
		return unknown;
	if (mnemonic == ZYDIS_MNEMONIC_MOV && immediate)
		return constant(width == 32 ? (uint32_t)source->imm.value.u : source->imm.value.u);
	if (mnemonic == ZYDIS_MNEMONIC_XOR && from_register &&
	    source->reg.value == decoded->operands[0].reg.value)
		return constant(0);
	if (width != 64)
		return unknown;
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		if (from_register &&
		    ZydisRegisterGetClass(source->reg.value) == ZYDIS_REGCLASS_GPR64)
			return plan->machine->known[x86_general_register(source->reg.value)];
		return unknown;
	case ZYDIS_MNEMONIC_ADD:
		return immediate ? plus(plan->machine->known[reg], source->imm.value.u) : unknown;
	case ZYDIS_MNEMONIC_SUB:
		return immediate ? plus(plan->machine->known[reg], -source->imm.value.u) : unknown;
	case ZYDIS_MNEMONIC_INC:
		return plus(plan->machine->known[reg], 1);
	case ZYDIS_MNEMONIC_DEC:
		return plus(plan->machine->known[reg], UINT64_MAX);
	case ZYDIS_MNEMONIC_LEA:
		return address_in(plan, &source->mem);
	default:
		return unknown;
	}
}

/* What the stack pointer will hold after an instruction that moves it without naming it. */
static struct known stack_after(const struct plan *plan, const ZydisDecodedInstruction *insn)
{
	if (insn->operand_width != 64)
		return (struct known){ 0 };
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_CALL:
		return plus(plan->machine->known[X86_RSP], -8);
	case ZYDIS_MNEMONIC_POP:
		return plus(plan->machine->known[X86_RSP], 8);
	case ZYDIS_MNEMONIC_RET:
		return plus(plan->machine->known[X86_RSP], 8 + (uint16_t)insn->raw.imm[0].value.u);
	case ZYDIS_MNEMONIC_LEAVE:
		return plus(plan->machine->known[X86_RBP], 8);
	default:
		return (struct known){ 0 };
	}
}

static void follow_writes(struct plan *plan)
{
	const struct planned *step = &plan->steps[plan->count];
	const struct x86_decoded *decoded = &step->machine->decoded;
	const ZydisDecodedOperand *first = &decoded->operands[0];
	struct known stack = stack_after(plan, &decoded->insn);
	struct x86_register written[X86_MAX_WRITTEN];
	unsigned int count = x86_written_registers(decoded, written);
	enum x86_reg destination = X86_NO_REG;
	struct known result = { 0 };

	if (decoded->insn.operand_count_visible && first->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    first->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
		destination = x86_general_register(first->reg.value);
	if (destination != X86_NO_REG)
		result = result_of(plan, decoded, destination);
	if (step->action == ACTION_LOOP && decoded->insn.address_width == 64 && count) {
		destination = X86_RCX;
		result = plus(plan->machine->known[X86_RCX], UINT64_MAX);
	}
	for (unsigned int i = 0; i < count; i++)
		if (written[i].file == X86_FILE_GENERAL && written[i].number <= X86_R15)
			plan->machine->known[written[i].number].valid = false;
	if (stack.valid)
		plan->machine->known[X86_RSP] = stack;
	if (destination != X86_NO_REG)
		plan->machine->known[destination] = result;
}

bool values_assign(struct plan *plan, const struct x86_memory *memory)
{
	const struct x86_decoded *decoded = &plan->steps[plan->count].machine->decoded;
	struct x86_operand operands[X86_MAX_OPERANDS];
	struct x86_meaning meaning;

	if (plan->with_registers) {
		x86_meaning(decoded, plan->insns[plan->count].address, &meaning);
		if (!effects_can_follow(decoded, &meaning) ||
		    plan->value_count + MAX_INSN_VALUES_WITH_EFFECTS > MAX_FRAGMENT_VALUES)
			return false;
	} else if ((memory->count || memory->hint.form) &&
		   plan->value_count + MAX_INSN_VALUES > MAX_ADDRESS_VALUES) {
		return false;
	}
	memcpy(operands, memory->operands, sizeof(operands));
	for (unsigned int i = 0; i < memory->count; i++)
		if (!untwist(plan, &operands[i]))
			return false;
	for (unsigned int i = 0; i < memory->count; i++)
		plan->operands[plan->operand_count++] = convert(plan, &operands[i]);
	if (memory->hint.form)
		plan->operands[plan->operand_count++] = convert(plan, &memory->hint);
	plan->insns[plan->count].operand_count = memory->count + !!memory->hint.form;
	if (plan->with_registers)
		effects_before(plan, memory, &meaning);
	follow_writes(plan);
	if (plan->with_registers)
		effects_after(plan, memory, &meaning);
	return true;
}
