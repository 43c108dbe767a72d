// SPDX-License-Identifier: MIT
/* From a block's operands and one execution's values to data addresses. */
#include "libnrm/operands.h"

#include "libnrm/bytes.h"

static bool has_lanes(const struct nrm_operand *operand)
{
	return operand->form == NRM_OPERAND_MASKED || operand->form == NRM_OPERAND_GATHER;
}

static unsigned int index_bytes(const struct nrm_operand *operand)
{
	return operand->flags & NRM_OPERAND_INDEX32 ? 4 : 8;
}

static bool values_exist(unsigned int first, uint64_t bytes, unsigned int value_count)
{
	return first + (bytes + 7) / 8 <= value_count;
}

static bool term_valid(unsigned int slot, unsigned int value_count)
{
	return slot == NRM_NO_VALUE || slot < value_count;
}

static bool operand_valid(const struct nrm_operand *operand, unsigned int value_count)
{
	if (!operand->size || operand->shift >= 64 || operand->form > NRM_OPERAND_FLUSH ||
	    !term_valid(operand->segment, value_count) || !term_valid(operand->base, value_count) ||
	    !term_valid(operand->index, value_count))
		return false;
	if (operand->form == NRM_OPERAND_RANGE)
		return operand->base < value_count && operand->extra < value_count;
	if (!has_lanes(operand))
		return true;
	if (!operand->lanes || operand->lanes > 64)
		return false;
	if (operand->form == NRM_OPERAND_GATHER &&
	    !values_exist(operand->index, operand->lanes * index_bytes(operand), value_count))
		return false;
	if (operand->flags & NRM_OPERAND_SIGN_MASK)
		return values_exist(operand->extra, (uint64_t)operand->lanes * operand->size,
				    value_count);
	return term_valid(operand->extra, value_count);
}

static bool effect_valid(const struct nrm_effect *effect, const struct nrm_insn *insn,
			 unsigned int value_count)
{
	if (effect->flags & NRM_EFFECT_OPERATION &&
	    (effect->width - 1U >= 8 || !term_valid(effect->other, value_count)))
		return false;
	return effect->size && effect->size <= NRM_REGISTER_BYTES &&
	       effect->target < (effect->flags & NRM_EFFECT_MEMORY ? insn->operand_count
								   : NRM_REGISTER_LIMIT) &&
	       (effect->value == NRM_NO_VALUE
			? effect->size <= 8
			: values_exist(effect->value, effect->size, value_count));
}

bool nrm_block_valid(const struct nrm_block *block)
{
	if (!block->insn_count || block->insn_count > NRM_MAX_BLOCK_INSNS ||
	    block->value_count > NRM_MAX_BLOCK_VALUES)
		return false;
	for (const struct nrm_insn *insn = block->insns; insn < block->insns + block->insn_count;
	     insn++) {
		if (insn->length > NRM_MAX_INSN_BYTES ||
		    insn->operand_count > NRM_MAX_INSN_ACCESSES ||
		    insn->effect_count > NRM_MAX_INSN_EFFECTS)
			return false;
		for (unsigned int i = 0; i < insn->effect_count; i++)
			if (!effect_valid(&block->effects[insn->first_effect + i], insn,
					  block->value_count))
				return false;
		for (unsigned int i = 0; i < insn->operand_count; i++)
			if (!operand_valid(&block->operands[insn->first_operand + i],
					   block->value_count))
				return false;
	}
	return true;
}

static bool lane_active(const struct nrm_operand *operand, const uint64_t *values,
			unsigned int lane)
{
	if (operand->extra == NRM_NO_VALUE)
		return true;
	unsigned int bit =
		operand->flags & NRM_OPERAND_SIGN_MASK ? (lane + 1) * operand->size * 8 - 1 : lane;

	return values[operand->extra + bit / 64] >> bit % 64 & 1;
}

static uint64_t lane_index(const struct nrm_operand *operand, const uint64_t *values,
			   unsigned int lane)
{
	if (index_bytes(operand) == 8)
		return values[operand->index + lane];
	return (int64_t)(int32_t)(values[operand->index + lane / 2] >> lane % 2 * 32);
}

static struct nrm_access *lane_accesses(const struct nrm_operand *operand, const uint64_t *values,
					struct nrm_access *out, const struct nrm_access *end)
{
	bool gather = operand->form == NRM_OPERAND_GATHER, joins = false;
	uint64_t base = nrm_term(values, operand->base);

	for (unsigned int lane = 0; lane < operand->lanes; lane++) {
		if (!lane_active(operand, values, lane)) {
			joins = false;
		} else if (joins) {
			out[-1].size += operand->size;
		} else if (out < end) {
			*out++ = (struct nrm_access){
				gather ? nrm_locate(operand, values, base,
						    lane_index(operand, values, lane))
				       : nrm_locate(operand, values,
						    base + (uint64_t)lane * operand->size,
						    nrm_term(values, operand->index)),
				operand->size,
				operand->flags & NRM_OPERAND_WRITE,
			};
			joins = !gather;
		}
	}
	return out;
}

static struct nrm_access *range_access(const struct nrm_operand *operand, const uint64_t *values,
				       struct nrm_access *out)
{
	uint64_t from = values[operand->base], to = values[operand->extra];
	int64_t distance = operand->flags & NRM_OPERAND_ADDRESS32 ? (int32_t)(to - from)
								  : (int64_t)(to - from);

	if (distance)
		*out++ = (struct nrm_access){
			nrm_locate(operand, values, distance > 0 ? from : to + operand->size, 0),
			distance > 0 ? (uint64_t)distance : -(uint64_t)distance,
			operand->flags & NRM_OPERAND_WRITE,
		};
	return out;
}

static struct nrm_operand moved(struct nrm_operand operand, uint64_t shift)
{
	if (operand.flags & NRM_OPERAND_RELATIVE)
		operand.displacement = (int64_t)(operand.displacement + shift);
	return operand;
}

static struct nrm_access *rare_accesses(struct nrm_operand operand, const uint64_t *values,
					struct nrm_access *out, const struct nrm_access *end)
{
	if (operand.form == NRM_OPERAND_RANGE)
		return range_access(&operand, values, out);
	return has_lanes(&operand) ? lane_accesses(&operand, values, out, end) : out;
}

static inline unsigned int accesses(const struct nrm_block *block, const struct nrm_insn *insn,
				    const uint64_t *values, uint64_t shift, struct nrm_access *out)
{
	struct nrm_access *next = out, *end = out + NRM_MAX_INSN_ACCESSES;

	for (unsigned int i = 0; i < insn->operand_count && next < end; i++) {
		const struct nrm_operand *operand = &block->operands[insn->first_operand + i];

		if (__builtin_expect(operand->form == NRM_OPERAND_PLAIN, 1))
			*next++ = (struct nrm_access){
				nrm_plain_address(operand, values, shift),
				operand->size,
				operand->flags & NRM_OPERAND_WRITE,
			};
		else
			next = rare_accesses(moved(*operand, shift), values, next, end);
	}
	return next - out;
}

unsigned int nrm_insn_accesses(const struct nrm_block *block, const struct nrm_insn *insn,
			       const uint64_t *values, struct nrm_access out[NRM_MAX_INSN_ACCESSES])
{
	return accesses(block, insn, values, 0, out);
}

unsigned int nrm_insn_accesses_at(const struct nrm_block *block, const struct nrm_insn *insn,
				  const uint64_t *values, uint64_t shift,
				  struct nrm_access out[NRM_MAX_INSN_ACCESSES])
{
	return accesses(block, insn, values, shift, out);
}

struct nrm_hint nrm_insn_hint(const struct nrm_block *block, const struct nrm_insn *insn,
			      const uint64_t *values, uint64_t shift)
{
	for (unsigned int i = 0; i < insn->operand_count; i++) {
		const struct nrm_operand *operand = &block->operands[insn->first_operand + i];

		if (operand->form == NRM_OPERAND_PREFETCH || operand->form == NRM_OPERAND_FLUSH)
			return (struct nrm_hint){ nrm_plain_address(operand, values, shift),
						  operand->form,
						  operand->flags & NRM_OPERAND_WRITE };
	}
	return (struct nrm_hint){ 0 };
}

unsigned int nrm_operand_accesses(const struct nrm_block *block, const struct nrm_insn *insn,
				  unsigned int number, const uint64_t *values, uint64_t shift,
				  struct nrm_access out[NRM_MAX_INSN_ACCESSES])
{
	const struct nrm_insn alone = { .first_operand = insn->first_operand + number,
					.operand_count = 1 };

	return accesses(block, &alone, values, shift, out);
}

enum x86_flag {
	FLAG_CARRY = 1 << 0,
	FLAG_PARITY = 1 << 2,
	FLAG_ADJUST = 1 << 4,
	FLAG_ZERO = 1 << 6,
	FLAG_SIGN = 1 << 7,
	FLAG_OVERFLOW = 1 << 11,
	FLAGS_OF_LAHF = FLAG_CARRY | FLAG_PARITY | FLAG_ADJUST | FLAG_ZERO | FLAG_SIGN,
	/* Translated code runs only while the others are as a program starts with them. */
	FLAGS_USUAL = 0x202,
};

static uint64_t flags_after(const struct nrm_effect *effect, uint64_t a, uint64_t b)
{
	const uint64_t sign = 1ULL << (8 * effect->width - 1), mask = sign | (sign - 1);
	uint64_t result = a & b, carries = 0, overflows = 0, adjust = 0;

	if (effect->operation == NRM_OPERATION_ADD) {
		result = a + b;
		carries = (a & b) | ((a | b) & ~result);
		overflows = (a ^ result) & (b ^ result);
	} else if (effect->operation == NRM_OPERATION_SUBTRACT) {
		result = a - b;
		carries = (~a & b) | ((~a | b) & result);
		overflows = (a ^ b) & (a ^ result);
	}
	if (effect->operation != NRM_OPERATION_AND)
		adjust = (a ^ b ^ result) & FLAG_ADJUST;
	return FLAGS_USUAL | adjust | (carries & sign ? FLAG_CARRY : 0) |
	       (overflows & sign ? FLAG_OVERFLOW : 0) | (result & sign ? FLAG_SIGN : 0) |
	       (result & mask ? 0 : FLAG_ZERO) |
	       (__builtin_parity(result & 0xff) ? 0 : FLAG_PARITY);
}

static uint64_t first_word(const struct nrm_effect *effect, const uint64_t *values, uint64_t sum)
{
	if (effect->flags & NRM_EFFECT_OPERATION)
		return flags_after(effect, sum,
				   nrm_term(values, effect->other) + effect->other_addend);
	if (effect->flags & NRM_EFFECT_STATUS)
		return FLAGS_USUAL | (sum >> 8 & FLAGS_OF_LAHF) | (sum & 1 ? FLAG_OVERFLOW : 0);
	return effect->flags & NRM_EFFECT_NARROW ? (uint32_t)sum : sum;
}

unsigned int nrm_insn_values(const struct nrm_block *block, const struct nrm_insn *insn,
			     const uint64_t *values, uint64_t shift,
			     struct nrm_value out[NRM_MAX_INSN_EFFECTS])
{
	struct nrm_value *value = out;

	for (unsigned int i = 0; i < insn->effect_count; i++) {
		const struct nrm_effect *effect = &block->effects[insn->first_effect + i];
		uint64_t first = nrm_term(values, effect->value) + effect->addend +
				 (effect->flags & NRM_EFFECT_RELATIVE ? shift : 0);
		struct nrm_access accessed[NRM_MAX_INSN_ACCESSES];

		accessed[0] = (struct nrm_access){ 0 };
		if (effect->flags & NRM_EFFECT_MEMORY &&
		    nrm_operand_accesses(block, insn, effect->target, values, shift, accessed) != 1)
			continue;
		value->access = accessed[0];
		value->target = effect->target;
		value->size = effect->size;
		nrm_store64(value->bytes, first_word(effect, values, first));
		for (size_t word = 1; word * 8 < effect->size; word++)
			nrm_store64(value->bytes + 8 * word, values[effect->value + word]);
		value++;
	}
	return value - out;
}

void nrm_value_as_event(const struct nrm_value *value, struct nrm_event *ret)
{
	uint8_t bytes[NRM_REGISTER_BYTES] = { 0 };

	memcpy(bytes, value->bytes, value->size);
	ret->kind = NRM_EVENT_REGISTER;
	ret->text = nrm_register_name(value->target, value->size);
	ret->reg.size = value->size;
	for (size_t word = 0; word * 8 < sizeof(bytes); word++)
		ret->reg.value[word] = nrm_load64(bytes + 8 * word);
}
