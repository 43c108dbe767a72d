/* SPDX-License-Identifier: MIT */
/* Which instructions can be translated, and how. */
#include "swtrace/engines/fast/arch/x86_64/plan.h"

#include <string.h>

#define NEVER_SPARE \
	(REG_BIT(X86_RSP) | REG_BIT(X86_RCX) | REG_BIT(TARGET_REG) | REG_BIT(POINTER_REG))

void plan_start(struct plan *plan, bool with_data)
{
	plan->with_data = with_data;
	plan->count = plan->operand_count = plan->value_count = plan->used = 0;
	memset(plan->known, 0, sizeof(plan->known));
}

/* These could change a segment base, the trap flag or the mode, or leave by the kernel. */
static bool must_be_stepped(const struct x86_decoded *decoded)
{
	const ZydisDecodedInstruction *insn = &decoded->insn;

	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_POPF:
	case ZYDIS_MNEMONIC_POPFQ:
	case ZYDIS_MNEMONIC_RDGSBASE:
	case ZYDIS_MNEMONIC_WRGSBASE:
	case ZYDIS_MNEMONIC_WRFSBASE:
	case ZYDIS_MNEMONIC_XBEGIN:
	case ZYDIS_MNEMONIC_ENCLU:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		return true;
	default:
		break;
	}
	for (unsigned int i = 0; i < insn->operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    operand->mem.segment == ZYDIS_REGISTER_GS)
			return true;
		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
		    ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_SEGMENT)
			return true;
	}
	return false;
}

static bool writes_pc(const struct x86_decoded *decoded)
{
	for (unsigned int i = 0; i < decoded->insn.operand_count; i++)
		if (decoded->operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    ZydisRegisterGetClass(decoded->operands[i].reg.value) == ZYDIS_REGCLASS_IP)
			return true;
	return false;
}

static bool choose_action(struct planned *step, uint64_t address)
{
	const ZydisDecodedInstruction *insn = &step->decoded.insn;
	bool direct = insn->raw.imm[0].is_relative;

	step->action = ACTION_COPY;
	step->target = direct ? address + insn->length + insn->raw.imm[0].value.s : 0;
	if (!writes_pc(&step->decoded))
		return insn->meta.category != ZYDIS_CATEGORY_INTERRUPT;
	/* Processors disagree about branches with a 16-bit operand. */
	if (insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
	    (insn->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE && !insn->raw.rex.W))
		return false;
	if (insn->mnemonic == ZYDIS_MNEMONIC_JMP)
		step->action = direct ? ACTION_JUMP : ACTION_INDIRECT_JUMP;
	else if (insn->mnemonic == ZYDIS_MNEMONIC_CALL)
		step->action = direct ? ACTION_CALL : ACTION_INDIRECT_CALL;
	else if (insn->mnemonic == ZYDIS_MNEMONIC_RET)
		step->action = ACTION_RETURN;
	else if (insn->meta.category == ZYDIS_CATEGORY_COND_BR && direct &&
		 insn->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		step->action = (insn->opcode & 0xfc) == 0xe0 ? ACTION_LOOP : ACTION_BRANCH;
	return step->action != ACTION_COPY;
}

static uint32_t register_bit(ZydisRegister reg)
{
	enum x86_reg general = reg ? x86_general_register(reg) : X86_NO_REG;

	return general == X86_NO_REG ? 0 : REG_BIT(general);
}

static uint32_t used_registers(const struct x86_decoded *decoded)
{
	uint32_t used = decoded->insn.mnemonic == ZYDIS_MNEMONIC_XLAT ? REG_BIT(X86_RAX) : 0;

	if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_NOP)
		return 0;
	for (unsigned int i = 0; i < decoded->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
			used |= register_bit(operand->reg.value);
		else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			used |= register_bit(operand->mem.base) | register_bit(operand->mem.index);
	}
	return used;
}

static uint32_t spare_registers(uint32_t used)
{
	return ALL_REGISTERS & ~(used | NEVER_SPARE);
}

bool plan_append(struct plan *plan, const uint8_t *bytes, size_t size, uint64_t address)
{
	struct planned *step = &plan->steps[plan->count];
	struct nrm_insn *insn = &plan->insns[plan->count];
	struct x86_memory memory;
	uint32_t used;

	if (plan->count == MAX_FRAGMENT_INSNS || !x86_decode(bytes, size, &step->decoded) ||
	    must_be_stepped(&step->decoded) || !choose_action(step, address))
		return false;
	step->used = used_registers(&step->decoded);
	used = plan->used | step->used;
	if (used & REG_BIT(POINTER_REG) && !spare_registers(used))
		return false;
	*insn = (struct nrm_insn){
		.address = address,
		.first_operand = plan->operand_count,
		.length = step->decoded.insn.length,
	};
	memcpy(insn->bytes, bytes, insn->length);
	x86_memory(&step->decoded, address, &memory);
	step->stores = step->taken = false;
	step->resumable = memory.resumable;
	step->capture_count = 0;
	for (unsigned int i = 0; i < memory.count; i++) {
		const struct x86_operand *operand = &memory.operands[i];

		step->stores |= operand->flags & NRM_OPERAND_WRITE && operand->base != X86_RSP;
	}
	if (plan->with_data && !values_assign(plan, &memory))
		return false;
	step->value_count = plan->value_count;
	plan->used = used;
	plan->count++;
	return true;
}

uint64_t plan_next(const struct plan *plan, unsigned int index)
{
	const struct planned *step = &plan->steps[index];

	if (step->taken || step->action == ACTION_JUMP || step->action == ACTION_CALL)
		return step->target;
	return plan->insns[index].address + plan->insns[index].length;
}

enum x86_reg plan_spare_register(const struct plan *plan)
{
	return 31 - __builtin_clz(spare_registers(plan->used) | 1);
}

struct nrm_block plan_block(const struct plan *plan)
{
	return (struct nrm_block){
		.insn_count = plan->count,
		.operand_count = plan->operand_count,
		.value_count = plan->value_count,
		.insns = plan->insns,
		.operands = plan->operands,
	};
}
