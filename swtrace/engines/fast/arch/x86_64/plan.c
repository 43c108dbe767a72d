/* SPDX-License-Identifier: MIT */
/* Which instructions can be translated, and how. */
#include <glib.h>
#include <string.h>

#include "swtrace/engines/fast/arch/x86_64/machine.h"

/* The last two receive the clock. */
#define NEVER_SPARE                                                                         \
	(REG_BIT(X86_RSP) | REG_BIT(X86_RCX) | REG_BIT(TARGET_REG) | REG_BIT(POINTER_REG) | \
	 REG_BIT(X86_RAX) | REG_BIT(X86_RDX))

_Static_assert(X86_MAX_OPERANDS <= MAX_INSN_OPERANDS, "a plan has room for every operand");

struct plan *plan_new(void)
{
	struct plan *plan = g_new0(struct plan, 1);

	plan->machine = g_new0(struct machine_plan, 1);
	for (unsigned int i = 0; i < MAX_FRAGMENT_INSNS; i++)
		plan->steps[i].machine = &plan->machine->steps[i];
	return plan;
}

void plan_free(struct plan *plan)
{
	g_free(plan->machine);
	g_free(plan);
}

void plan_start(struct plan *plan, uint64_t start, bool records, bool with_data)
{
	plan->start = start;
	plan->records = records;
	plan->with_data = with_data;
	plan->timed = plan->with_registers = plan->with_values = false;
	plan->effect_count = 0;
	plan->count = plan->operand_count = plan->value_count = plan->machine->used = 0;
	memset(plan->machine->narrow, 0, sizeof(plan->machine->narrow));
	memset(plan->machine->known, 0, sizeof(plan->machine->known));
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
	case ZYDIS_MNEMONIC_SYSCALL:
		return false;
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
	const ZydisDecodedInstruction *insn = &step->machine->decoded.insn;
	bool direct = insn->raw.imm[0].is_relative;

	step->action = ACTION_COPY;
	step->target = direct ? address + insn->length + insn->raw.imm[0].value.s : 0;
	if (insn->mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
		step->action = ACTION_SYSTEM_CALL;
		return insn->length == host_arch.syscall_length;
	}
	if (!writes_pc(&step->machine->decoded))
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

static bool is_atomic(const struct x86_decoded *decoded)
{
	return decoded->insn.attributes & ZYDIS_ATTRIB_HAS_LOCK ||
	       (decoded->insn.mnemonic == ZYDIS_MNEMONIC_XCHG &&
		(decoded->operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY ||
		 decoded->operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY));
}

static void describe_move(struct planned *step, uint64_t address)
{
	const struct x86_decoded *decoded = &step->machine->decoded;
	const ZydisDecodedOperand *source = &decoded->operands[1];
	bool moves = decoded->insn.mnemonic == ZYDIS_MNEMONIC_MOV;

	step->stores_word = moves && step->stores && decoded->insn.operand_width == 64;
	step->named_address = 0;
	if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_LEA && source->mem.base == ZYDIS_REGISTER_RIP)
		step->named_address = address + decoded->insn.length + source->mem.disp.value;
	else if (moves && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		step->named_address = source->imm.value.u;
}

bool plan_append(struct plan *plan, const uint8_t *bytes, size_t size, uint64_t address)
{
	struct planned *step = &plan->steps[plan->count];
	struct nrm_insn *insn = &plan->insns[plan->count];
	struct x86_memory memory;
	uint32_t used;
	bool timed;

	if (plan->count == MAX_FRAGMENT_INSNS ||
	    !x86_decode(bytes, size, &step->machine->decoded) ||
	    must_be_stepped(&step->machine->decoded) || !choose_action(step, address))
		return false;
	timed = plan->records && is_atomic(&step->machine->decoded);
	if (plan->count && (timed || step->action == ACTION_SYSTEM_CALL))
		return false;
	step->machine->used = used_registers(&step->machine->decoded);
	used = plan->machine->used | step->machine->used;
	if (used & REG_BIT(POINTER_REG) && !spare_registers(used))
		return false;
	*insn = (struct nrm_insn){
		.address = address,
		.first_operand = plan->operand_count,
		.first_effect = plan->effect_count,
		.length = step->machine->decoded.insn.length,
	};
	memcpy(insn->bytes, bytes, insn->length);
	x86_memory(&step->machine->decoded, address, &memory);
	step->stores = step->taken = false;
	step->machine->resumable = memory.resumable;
	step->machine->repeats = memory.repeats;
	step->machine->capture_count = 0;
	step->machine->uses_copy = false;
	for (unsigned int i = 0; i < memory.count; i++) {
		const struct x86_operand *operand = &memory.operands[i];

		step->stores |= operand->flags & NRM_OPERAND_WRITE && operand->base != X86_RSP;
	}
	if (plan->with_data && !values_assign(plan, &memory))
		return false;
	describe_move(step, address);
	plan->timed |= timed;
	step->value_count = plan->value_count;
	plan->machine->used = used;
	plan->count++;
	return true;
}

void plan_shorten(struct plan *plan)
{
	plan->count--;
	plan->operand_count = plan->insns[plan->count].first_operand;
	plan->effect_count = plan->insns[plan->count].first_effect;
	plan->value_count = plan->count ? plan->steps[plan->count - 1].value_count : 0;
}

enum x86_reg plan_spare_register(const struct plan *plan)
{
	return 31 - __builtin_clz(spare_registers(plan->machine->used) | 1);
}
