/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/arch/x86_64/relocate.h"

#include <string.h>

#define LOW_REGISTERS 0x00ffU
#define HIGH_REGISTERS 0xff00U
/* Their number in a ModRM byte announces a SIB byte. */
#define NEED_SIB (REG_BIT(X86_RSP) | REG_BIT(X86_R12))
#define MODRM_REG_BITS 0x38
#define MODRM_DISPLACEMENT32 0x80
#define MODRM_SIB 0x04
#define SIB_ABSOLUTE 0x25
#define REX 0x40
#define REX_INDEX 0x02
/* With a cache of at most half as much, any two distances below this add up to under 2 GiB. */
#define NEAR_BYTES (1LL << 30)

static bool is_near(uint64_t distance)
{
	return (int64_t)distance > -NEAR_BYTES / 2 && (int64_t)distance < NEAR_BYTES;
}

unsigned int translator_reach(uint64_t start, uint64_t end, uint64_t origin)
{
	if (end <= INT32_MAX)
		return REACH_LOW;
	return is_near(start - origin) && is_near(end - origin) ? REACH_NEAR : 0;
}

enum x86_reg relocate_scratch(const struct assembler *as, const struct planned *step,
			      uint32_t allowed)
{
	uint32_t taken = step->machine->used | as->state.saved | REG_BIT(POINTER_REG) | NEED_SIB;

	return 31 - __builtin_clz(allowed & ~taken);
}

void relocate_done(struct assembler *as, const struct plan *plan, unsigned int index)
{
	as->state.done = index + 1;
	as->state.pc = plan_next(plan, index);
	as->state.before_captured = false;
	as->state.after_missing = true;
}

static bool is_rip_relative(const ZydisDecodedInstruction *insn)
{
	return insn->attributes & ZYDIS_ATTRIB_HAS_MODRM && insn->raw.modrm.mod == 0 &&
	       insn->raw.modrm.rm == 5 && insn->raw.disp.size == 32;
}

/* The prefix bits that extend the base and the index, which rip-relative forms ignore. */
static void extension_bits(const ZydisDecodedInstruction *insn, bool *base, bool *index)
{
	switch (insn->encoding) {
	case ZYDIS_INSTRUCTION_ENCODING_VEX:
		*base = !insn->raw.vex.B;
		*index = !insn->raw.vex.X;
		break;
	case ZYDIS_INSTRUCTION_ENCODING_EVEX:
		*base = !insn->raw.evex.B;
		*index = !insn->raw.evex.X;
		break;
	case ZYDIS_INSTRUCTION_ENCODING_XOP:
		*base = !insn->raw.xop.B;
		*index = !insn->raw.xop.X;
		break;
	default:
		*base = insn->raw.rex.B;
		*index = insn->raw.rex.X;
	}
}

static bool fits_32_bits(uint64_t value)
{
	return (int64_t)value == (int32_t)value;
}

static void put_rip_relative(struct assembler *as, const struct emission *emission,
			     unsigned int index)
{
	const struct plan *plan = emission->plan;
	const struct planned *step = &plan->steps[index];
	const ZydisDecodedInstruction *insn = &step->machine->decoded.insn;
	uint64_t next = plan->insns[index].address + insn->length;
	uint64_t target = next + insn->raw.disp.value;
	uint64_t distance = target - (as->code->origin + as->offset + insn->length);
	unsigned int modrm = insn->raw.modrm.offset;
	uint8_t bytes[NRM_MAX_INSN_BYTES + 1];
	bool high_base, high_index;
	enum x86_reg base;

	memcpy(bytes, plan->insns[index].bytes, insn->length);
	extension_bits(insn, &high_base, &high_index);
	if (emission->reach & REACH_NEAR && is_near(insn->raw.disp.value)) {
		memcpy(bytes + modrm + 1, &distance, 4);
		note_relocation(as, as->offset + modrm + 1, RELOCATE_DISTANCE);
		put_bytes(as, bytes, insn->length);
	} else if (insn->mnemonic == ZYDIS_MNEMONIC_LEA && insn->operand_width == 64 &&
		   insn->address_width == 64) {
		put_program_address(
			as, x86_general_register(step->machine->decoded.operands[0].reg.value),
			target);
	} else if (emission->reach & REACH_LOW && fits_32_bits(target) && !high_index &&
		   insn->length < NRM_MAX_INSN_BYTES) {
		memmove(bytes + modrm + 2, bytes + modrm + 1, insn->length - modrm - 1);
		bytes[modrm] = (bytes[modrm] & MODRM_REG_BITS) | MODRM_SIB;
		bytes[modrm + 1] = SIB_ABSOLUTE;
		memcpy(bytes + modrm + 2, &target, 4);
		put_bytes(as, bytes, insn->length + 1);
	} else {
		base = relocate_scratch(as, step, high_base ? HIGH_REGISTERS : LOW_REGISTERS);
		borrow(as, base);
		put_program_address(as, base, next);
		bytes[modrm] = (bytes[modrm] & MODRM_REG_BITS) | MODRM_DISPLACEMENT32 | (base & 7);
		put_bytes(as, bytes, insn->length);
		relocate_done(as, plan, index);
		give_back(as, base);
	}
}

/* Keeps the instruction but for its operand, which becomes the slot that holds a copy. */
static void put_using_copy(struct assembler *as, const struct plan *plan, unsigned int index)
{
	const ZydisDecodedInstruction *insn = &plan->steps[index].machine->decoded.insn;
	const uint8_t *own = plan->insns[index].bytes;
	unsigned int modrm = insn->raw.modrm.offset;
	unsigned int rest = modrm + 1 + (insn->raw.modrm.rm == MODRM_SIB) + insn->raw.disp.size / 8;
	uint8_t bytes[NRM_MAX_INSN_BYTES + 1] = { PREFIX_GS }, *to = bytes + 1;
	int32_t slot = SLOT(copy);

	for (unsigned int i = 0; i < modrm; i++) {
		bool is_prefix = i < insn->raw.prefix_count;

		if (is_prefix && (own[i] & 0xf0) == REX)
			*to++ = own[i] & ~REX_INDEX;
		else if (!is_prefix || own[i] == 0x66 || own[i] == 0xf2 || own[i] == 0xf3)
			*to++ = own[i];
	}
	*to++ = (own[modrm] & MODRM_REG_BITS) | MODRM_SIB;
	*to++ = SIB_ABSOLUTE;
	to = mempcpy(mempcpy(to, &slot, sizeof(slot)), own + rest, insn->length - rest);
	put_bytes(as, bytes, to - bytes);
}

void relocate_copy(struct assembler *as, const struct emission *emission, unsigned int index)
{
	const struct plan *plan = emission->plan;
	const ZydisDecodedInstruction *insn = &plan->steps[index].machine->decoded.insn;

	if (insn->mnemonic == ZYDIS_MNEMONIC_NOP)
		; /* Padding aligns nothing here. */
	else if (plan->steps[index].machine->uses_copy)
		put_using_copy(as, plan, index);
	else if (is_rip_relative(insn))
		put_rip_relative(as, emission, index);
	else
		put_bytes(as, plan->insns[index].bytes, insn->length);
	relocate_done(as, plan, index);
}

void relocate_destination(struct assembler *as, const struct plan *plan, unsigned int index)
{
	const struct x86_decoded *decoded = &plan->steps[index].machine->decoded;
	const ZydisDecodedOperand *operand = &decoded->operands[0];
	struct address address;

	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		put_registers(as, OP_LOAD, true, TARGET_REG,
			      x86_general_register(operand->reg.value));
		return;
	}
	address = (struct address){
		.segment = operand->mem.segment == ZYDIS_REGISTER_FS ? PREFIX_FS : 0,
		.narrow = decoded->insn.address_width == 32,
		.base = x86_general_register(operand->mem.base),
		.index = x86_general_register(operand->mem.index),
		.shift = operand->mem.scale ? __builtin_ctz(operand->mem.scale) : 0,
		.displacement = (int32_t)operand->mem.disp.value,
	};
	if (is_rip_relative(&decoded->insn)) {
		put_program_address(as, TARGET_REG,
				    plan->insns[index].address + decoded->insn.length);
		address.base = TARGET_REG;
	}
	put_memory(as, OP_LOAD, true, TARGET_REG, address);
}
