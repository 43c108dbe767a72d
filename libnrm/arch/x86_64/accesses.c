/* SPDX-License-Identifier: MIT */
/* Evaluates operands over registers with the reader's own code, so that all engines agree. */
#include <string.h>

#include "libnrm/isa/x86_64.h"

#define VECTOR_WORDS (X86_REGISTER_BYTES / 8)

/* Where the values go that are no general registers before the instruction. */
enum {
	VALUE_EXTRA = X86_REG_COUNT,
	VALUE_INDEX = VALUE_EXTRA + VECTOR_WORDS,
	VALUE_COUNT = VALUE_INDEX + VECTOR_WORDS,
};

static bool fetch(const struct x86_state *state, enum x86_file file, unsigned int number,
		  uint64_t *out)
{
	memset(out, 0, X86_REGISTER_BYTES);
	return state->read_register &&
	       state->read_register(state->context, file, number, (uint8_t *)out);
}

static bool fetch_vectors(const struct x86_operand *source, const struct x86_state *state,
			  struct nrm_operand *operand, uint64_t *values)
{
	enum x86_file mask_file = X86_FILE_MASK;

	if (source->flags & NRM_OPERAND_SIGN_MASK)
		mask_file = source->twist == X86_TWIST_MMX_MASK ? X86_FILE_MMX : X86_FILE_VECTOR;
	operand->extra = VALUE_EXTRA;
	if (!fetch(state, mask_file, source->extra, &values[VALUE_EXTRA]))
		return false;
	if (source->form != NRM_OPERAND_GATHER)
		return true;
	operand->index = VALUE_INDEX;
	return fetch(state, X86_FILE_VECTOR, source->index, &values[VALUE_INDEX]);
}

static uint64_t low_bits(unsigned int count)
{
	return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static int64_t word_of_bit(uint64_t bit, unsigned int word_bytes)
{
	unsigned int unused = 64 - word_bytes * 8;

	return ((int64_t)(bit << unused) >> unused >> 3) & -(int64_t)word_bytes;
}

static void untwist(const struct x86_operand *source, struct nrm_operand *operand, uint64_t *values)
{
	switch (source->twist) {
	case X86_TWIST_BYTE_INDEX:
		values[VALUE_INDEX] = values[source->index] & 0xff;
		operand->index = VALUE_INDEX;
		break;
	case X86_TWIST_BIT_OFFSET:
		operand->displacement = (uint64_t)operand->displacement +
					word_of_bit(values[source->extra], source->size);
		break;
	case X86_TWIST_PACKED:
		values[VALUE_EXTRA] = low_bits(
			__builtin_popcountll(values[VALUE_EXTRA] & low_bits(source->lanes)));
		break;
	case X86_TWIST_XSAVE:
	case X86_TWIST_XSAVE_COMPACT:
		operand->size = x86_xstate_size(values[X86_RDX] << 32 | (uint32_t)values[X86_RAX],
						source->twist == X86_TWIST_XSAVE_COMPACT);
		break;
	case X86_TWIST_LINE:
		operand->displacement = -(int64_t)(values[source->base] % source->size);
		break;
	default:
		break;
	}
}

static struct nrm_operand over_registers(const struct x86_operand *source)
{
	return (struct nrm_operand){
		.displacement = source->displacement,
		.size = source->size,
		.form = source->form,
		.flags = source->flags,
		.segment = source->segment,
		.base = source->base,
		.index = source->index,
		.shift = source->shift,
		.extra = NRM_NO_VALUE,
		.lanes = source->lanes,
	};
}

struct nrm_hint x86_hint(const struct x86_memory *memory, const struct x86_state *before)
{
	const struct nrm_operand operand = over_registers(&memory->hint);

	return nrm_insn_hint(&(struct nrm_block){ .operands = &operand },
			     &(struct nrm_insn){ .operand_count = 1 }, before->regs, 0);
}

int x86_accesses(const struct x86_memory *memory, const struct x86_state *before,
		 const uint64_t *after, struct nrm_access out[NRM_MAX_INSN_ACCESSES])
{
	struct nrm_operand operands[X86_MAX_OPERANDS];
	struct nrm_insn insn = { .operand_count = memory->count };
	struct nrm_block block = {
		.insn_count = 1,
		.operand_count = memory->count,
		.value_count = VALUE_COUNT,
		.insns = &insn,
		.operands = operands,
	};
	uint64_t values[VALUE_COUNT];

	if (!memory->count)
		return 0;
	memcpy(values, before->regs, sizeof(before->regs));
	for (unsigned int i = 0; i < memory->count; i++) {
		const struct x86_operand *source = &memory->operands[i];

		if (source->twist == X86_TWIST_UNKNOWN)
			return -1;
		operands[i] = over_registers(source);
		if (source->form == NRM_OPERAND_RANGE) {
			operands[i].extra = VALUE_EXTRA + i;
			values[VALUE_EXTRA + i] = after[source->base];
		} else if (source->form != NRM_OPERAND_PLAIN &&
			   !fetch_vectors(source, before, &operands[i], values)) {
			return -1;
		}
		untwist(source, &operands[i], values);
	}
	return (int)nrm_insn_accesses(&block, &insn, values, out);
}

bool x86_register_event(const struct x86_register *reg, const struct x86_state *after,
			struct nrm_event *ret)
{
	*ret = (struct nrm_event){ .kind = NRM_EVENT_REGISTER, .text = reg->name };
	ret->reg.size = reg->size;
	if (reg->file == X86_FILE_GENERAL) {
		ret->reg.value[0] = after->regs[reg->number];
		return true;
	}
	if (!fetch(after, reg->file, reg->number, ret->reg.value))
		return false;
	memset((uint8_t *)ret->reg.value + reg->size, 0, X86_REGISTER_BYTES - reg->size);
	return true;
}
