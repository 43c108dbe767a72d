// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/pointer_trail.h"

#include <string.h>

#include "libnrm/isa/x86_64.h"

enum effect_kind {
	EFFECT_NOT_DECODED,
	EFFECT_OTHER,
	EFFECT_COPY, /* to = from + added */
	EFFECT_LOAD,
	EFFECT_STORE,
	EFFECT_PUSH,
};

static uint8_t whole_register(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == 64
		       ? x86_general_register(operand->reg.value)
		       : X86_NO_REG;
}

static enum effect_kind classify(const struct x86_decoded *decoded, struct pointer_effect *effect)
{
	const ZydisDecodedOperand *target = &decoded->operands[0], *source = &decoded->operands[1];
	const bool to_register = (effect->to = whole_register(target)) != X86_NO_REG;
	const bool from_register = (effect->from = whole_register(source)) != X86_NO_REG;

	switch (decoded->insn.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		if (from_register)
			return to_register				   ? EFFECT_COPY
			       : target->type == ZYDIS_OPERAND_TYPE_MEMORY ? EFFECT_STORE
									   : EFFECT_OTHER;
		return to_register && source->type == ZYDIS_OPERAND_TYPE_MEMORY ? EFFECT_LOAD
										: EFFECT_OTHER;
	case ZYDIS_MNEMONIC_LEA:
		effect->from = x86_general_register(source->mem.base);
		effect->added = (int32_t)source->mem.disp.value;
		return to_register && effect->from != X86_NO_REG && !source->mem.index
			       ? EFFECT_COPY
			       : EFFECT_OTHER;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		effect->from = effect->to;
		effect->added = (int32_t)(decoded->insn.mnemonic == ZYDIS_MNEMONIC_ADD
						  ? source->imm.value.u
						  : -source->imm.value.u);
		return to_register && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? EFFECT_COPY
										   : EFFECT_OTHER;
	case ZYDIS_MNEMONIC_PUSH:
		effect->from = effect->to;
		return to_register ? EFFECT_PUSH : EFFECT_OTHER;
	case ZYDIS_MNEMONIC_POP:
		return to_register ? EFFECT_LOAD : EFFECT_OTHER;
	default:
		return EFFECT_OTHER;
	}
}

static void decode(const struct nrm_site *site, struct pointer_effect *effect)
{
	struct x86_register written[X86_MAX_WRITTEN];
	struct x86_decoded decoded = { 0 };
	struct x86_memory memory;
	const struct x86_operand *first = memory.operands;

	*effect = (struct pointer_effect){ .kind = EFFECT_OTHER,
					   .base = X86_NO_REG,
					   .overwritten = UINT16_MAX };
	if (!x86_decode(site->bytes, site->facts.length, &decoded))
		return;
	effect->kind = classify(&decoded, effect);
	effect->overwritten = 0;
	for (unsigned int i = x86_written_registers(&decoded, written); i--;)
		if (written[i].file == X86_FILE_GENERAL && written[i].number < TRAIL_REGISTERS)
			effect->overwritten |= 1 << written[i].number;
	x86_memory(&decoded, site->address, &memory);
	if (memory.count && first->form == NRM_OPERAND_PLAIN && !first->twist &&
	    first->base != X86_RSP && first->index == X86_NO_REG && first->segment == X86_NO_REG &&
	    !(first->flags & NRM_OPERAND_ADDRESS32)) {
		effect->base = first->base;
		effect->displacement = (int32_t)first->displacement;
	}
}

static struct pointer new_unknown(struct pointer_trail *trail)
{
	return (struct pointer){ ++trail->unknowns, 0 };
}

void pointer_trail_start(struct pointer_trail *trail)
{
	for (int i = 0; i < TRAIL_REGISTERS; i++)
		trail->registers[i] = new_unknown(trail);
	memset(trail->spill_addresses, 0, sizeof(trail->spill_addresses));
	trail->argument = trail->registers[X86_RDI];
	trail->result = trail->last_stored = new_unknown(trail);
}

void pointer_trail_return(struct pointer_trail *trail, bool stores_result)
{
	trail->result = stores_result ? trail->last_stored : trail->registers[X86_RAX];
}

static void reveal(struct pointer_trail *trail, struct pointer pointer, uint64_t value)
{
	for (size_t i = 0; pointer.unknown && i < G_N_ELEMENTS(trail->all); i++)
		if (trail->all[i].unknown == pointer.unknown)
			trail->all[i] = (struct pointer){ 0, trail->all[i].offset - pointer.offset +
								     value };
}

void pointer_trail_step(struct pointer_trail *trail, struct pointer_effect *effect,
			const struct nrm_executed_block *block, uint32_t index)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	const unsigned int count = nrm_executed_accesses(block, index, accesses);
	const uint64_t address = count ? accesses[count - 1].address : 0;
	const size_t slot = address / sizeof(uint64_t) % TRAIL_SPILLS;
	struct pointer value = new_unknown(trail);

	if (!effect->kind)
		decode(block->code->sites[index], effect);
	if (count && effect->base != X86_NO_REG)
		reveal(trail, trail->registers[effect->base],
		       accesses[0].address - effect->displacement);
	if (effect->kind == EFFECT_COPY) {
		value = trail->registers[effect->from];
		value.offset += effect->added;
	} else if (effect->kind == EFFECT_LOAD && count &&
		   trail->spill_addresses[slot] == address) {
		value = trail->spills[slot];
	} else if (count && (effect->kind == EFFECT_STORE || effect->kind == EFFECT_PUSH)) {
		trail->spill_addresses[slot] = address;
		trail->spills[slot] = trail->registers[effect->from];
		if (effect->kind == EFFECT_STORE)
			trail->last_stored = trail->spills[slot];
	} else if (count && accesses[count - 1].write) {
		/* A vector's store covers the next words too. */
		for (size_t i = 0; i < TRAIL_SPILLS; i++)
			if (trail->spill_addresses[i] - address < accesses[count - 1].size)
				trail->spill_addresses[i] = 0;
	}
	for (unsigned int left = effect->overwritten; left; left &= left - 1)
		trail->registers[__builtin_ctz(left)] = new_unknown(trail);
	if (effect->kind == EFFECT_COPY || effect->kind == EFFECT_LOAD)
		trail->registers[effect->to] = value;
}
