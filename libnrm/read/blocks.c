// SPDX-License-Identifier: MIT
#include "libnrm/read/blocks.h"

#include "libnrm/operands.h"

/* A whole block is followed by its record. */
struct stored_block {
	uint32_t whole; /* Its own id, unless it is a part. */
	union {
		uint32_t record_size;
		struct {
			uint16_t first, count;
			uint8_t value_count;
		} part;
	};
};

static const struct nrm_block_summary *summary_of(const struct nrm_dictionary *dictionary,
						  uint32_t id)
{
	return &NRM_ITEMS(dictionary->summaries, struct nrm_block_summary)[id];
}

static struct stored_block *stored_of(const struct nrm_dictionary *dictionary, uint32_t id)
{
	return nrm_dictionary_find(dictionary, NRM_DEFINE_BLOCK, id);
}

static uint32_t next_id(const struct nrm_dictionary *dictionary)
{
	return nrm_dictionary_count(dictionary, NRM_DEFINE_BLOCK) + 1;
}

/* Room for the next block, or NULL. */
static struct stored_block *add(struct nrm_dictionary *dictionary, size_t record_size)
{
	return nrm_dictionary_add(dictionary, NRM_DEFINE_BLOCK, NULL,
				  sizeof(struct stored_block) + record_size);
}

static bool summarise(struct nrm_dictionary *dictionary, uint32_t insns, uint32_t values,
		      uint32_t line_of)
{
	if (!insns || next_id(dictionary) > NRM_MAX_BLOCKS || dictionary->summaries.failed)
		return false;
	struct nrm_block_summary summary = nrm_summarise(
		summary_of(dictionary, 0), next_id(dictionary), insns, values, line_of);

	nrm_bytes_append(&dictionary->summaries, &summary, sizeof(summary));
	return !dictionary->summaries.failed;
}

/* Returns its sibling: in format 1, a block whose value history it shares. */
static uint32_t take_head(const struct nrm_dictionary *dictionary, struct nrm_input *in,
			  struct nrm_block *block)
{
	block->mapping = nrm_input_number(in, nrm_dictionary_count(dictionary, NRM_DEFINE_MAPPING));
	block->generation = nrm_input_number(in, UINT32_MAX);
	block->flags = nrm_input_number(in, UINT32_MAX);
	block->value_count = nrm_input_number(in, NRM_MAX_BLOCK_VALUES);
	uint32_t sibling = dictionary->info.version < 2 ? nrm_input_number(in, block->id - 1) : 0;

	block->insn_count = nrm_input_number(in, NRM_MAX_BLOCK_INSNS);
	return sibling;
}

bool nrm_blocks_load(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	const struct nrm_input record = *in;
	struct nrm_block block = { .id = next_id(dictionary) };
	uint32_t sibling = take_head(dictionary, in, &block);
	size_t size = record.end - record.next;

	if (in->failed || !summarise(dictionary, block.insn_count, block.value_count, sibling))
		return false;
	struct stored_block *stored = add(dictionary, size);

	if (stored) {
		*stored = (struct stored_block){ .whole = block.id, .record_size = size };
		memcpy(stored + 1, record.next, size);
	}
	return stored;
}

/* A part of a part is kept as a part of the whole. */
static bool add_part(struct nrm_dictionary *dictionary, uint32_t of, uint32_t first, uint32_t count,
		     uint32_t value_count)
{
	const struct stored_block *other = stored_of(dictionary, of);
	struct stored_block *stored = add(dictionary, 0);

	if (stored)
		*stored = (struct stored_block){
			.whole = other->whole,
			.part = { first + (other->whole == of ? 0 : other->part.first), count,
				  value_count },
		};
	return stored;
}

bool nrm_blocks_load_part(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	uint32_t of = nrm_input_number(in, next_id(dictionary) - 1);

	if (!of)
		return false;
	struct nrm_block_summary other = *summary_of(dictionary, of);
	uint32_t first = nrm_input_number(in, other.insns - 1);
	uint32_t count = nrm_input_number(in, other.insns - first);
	uint32_t value_count = nrm_input_number(in, NRM_TOKEN_VALUES(other.token));

	return !in->failed && summarise(dictionary, count, value_count, of) &&
	       add_part(dictionary, of, first, count, value_count);
}

static void take_operand(struct nrm_input *in, struct nrm_bytes *operands)
{
	const uint8_t *fields = nrm_input_take(in, 8);

	if (!fields)
		return;
	struct nrm_operand operand = {
		.form = fields[0],
		.flags = fields[1],
		.segment = fields[2],
		.base = fields[3],
		.index = fields[4],
		.shift = fields[5],
		.extra = fields[6],
		.lanes = fields[7],
		.size = nrm_input_number(in, UINT32_MAX),
	};

	operand.displacement = nrm_unzigzag(nrm_input_number(in, UINT64_MAX));
	nrm_bytes_append(operands, &operand, sizeof(operand));
}

static void take_effect(struct nrm_input *in, struct nrm_bytes *effects)
{
	const uint8_t *fields = nrm_input_take(in, 4);

	if (!fields)
		return;
	struct nrm_effect effect = {
		.target = fields[0], .flags = fields[1], .size = fields[2], .value = fields[3]
	};

	effect.addend = nrm_unzigzag(nrm_input_number(in, UINT64_MAX));
	fields = effect.flags & NRM_EFFECT_OPERATION ? nrm_input_take(in, 3) : NULL;
	if (fields) {
		effect.operation = fields[0];
		effect.width = fields[1];
		effect.other = fields[2];
		effect.other_addend = nrm_unzigzag(nrm_input_number(in, UINT64_MAX));
	}
	nrm_bytes_append(effects, &effect, sizeof(effect));
}

/* They follow the instructions, in a block that has any. */
static const struct nrm_effect *take_effects(struct nrm_arena *arena, struct nrm_input *in,
					     struct nrm_insn *insns, uint32_t count)
{
	struct nrm_bytes effects = { 0 };

	for (uint32_t i = 0; i < count && nrm_input_more(in); i++) {
		insns[i].first_effect = NRM_ITEM_COUNT(effects, struct nrm_effect);
		insns[i].effect_count = nrm_input_number(in, NRM_MAX_INSN_EFFECTS);
		for (unsigned int left = insns[i].effect_count; left; left--)
			take_effect(in, &effects);
	}
	const struct nrm_effect *kept =
		effects.size ? nrm_arena_keep(arena, effects.data, effects.size) : NULL;

	arena->failed |= effects.failed;
	nrm_bytes_free(&effects);
	return kept;
}

static bool expand_whole(struct nrm_dictionary *dictionary, const struct stored_block *stored,
			 struct nrm_block *block)
{
	struct nrm_input in = nrm_input_over(stored + 1, stored->record_size);
	struct nrm_insn insns[NRM_MAX_BLOCK_INSNS];
	struct nrm_bytes operands = { 0 };
	uint64_t next_address = 0;

	take_head(dictionary, &in, block);
	for (struct nrm_insn *insn = insns; insn < insns + block->insn_count; insn++) {
		*insn = (struct nrm_insn){ .address = next_address + nrm_unzigzag(nrm_input_number(
									     &in, UINT64_MAX)) };
		insn->length = nrm_input_number(&in, NRM_MAX_INSN_BYTES);
		insn->operand_count = nrm_input_number(&in, NRM_MAX_INSN_ACCESSES);
		insn->first_operand = NRM_ITEM_COUNT(operands, struct nrm_operand);
		const uint8_t *bytes = nrm_input_take(&in, insn->length);

		if (bytes)
			memcpy(insn->bytes, bytes, insn->length);
		for (unsigned int i = 0; i < insn->operand_count; i++)
			take_operand(&in, &operands);
		next_address = insn->address + insn->length;
	}
	block->operand_count = NRM_ITEM_COUNT(operands, struct nrm_operand);
	block->effects = take_effects(&dictionary->arena, &in, insns, block->insn_count);
	if (!in.failed) {
		block->insns = nrm_arena_keep(&dictionary->arena, insns,
					      block->insn_count * sizeof(insns[0]));
		block->operands = nrm_arena_keep(&dictionary->arena, operands.data, operands.size);
	}
	dictionary->arena.failed |= operands.failed;
	nrm_bytes_free(&operands);
	return !in.failed;
}

/* A part shares the whole's memory, unless its operands must be numbered anew. */
void nrm_block_cut(struct nrm_arena *arena, struct nrm_block *block, uint32_t from, uint32_t count)
{
	const struct nrm_insn *first = &block->insns[from], *last = first + count - 1;

	block->insns = first;
	block->insn_count = count;
	block->operands += first->first_operand;
	block->operand_count = last->first_operand + last->operand_count - first->first_operand;
	if (first->first_operand) {
		struct nrm_insn *insns = nrm_arena_keep(arena, first, count * sizeof(*insns));

		for (uint32_t i = 0; insns && i < count; i++)
			insns[i].first_operand -= first->first_operand;
		block->insns = insns;
	}
}

static const struct nrm_block *keep_expanded(struct nrm_dictionary *dictionary,
					     const struct nrm_block *block)
{
	if (dictionary->arena.failed || !nrm_block_valid(block))
		return NULL;
	const struct nrm_block *kept = nrm_arena_keep(&dictionary->arena, block, sizeof(*block));

	dictionary->expanded[block->id] = kept;
	return kept;
}

const struct nrm_block *nrm_blocks_expand(const struct nrm_dictionary *shared, uint32_t id)
{
	struct nrm_dictionary *dictionary = (struct nrm_dictionary *)shared;
	NRM_LOCKED(&dictionary->lock);
	const struct stored_block *stored = stored_of(dictionary, id);
	const struct nrm_block *whole = dictionary->expanded[stored->whole];
	struct nrm_block block = { .id = stored->whole };

	if (!whole && expand_whole(dictionary, stored_of(dictionary, stored->whole), &block))
		whole = keep_expanded(dictionary, &block);
	if (!whole || dictionary->expanded[id])
		return dictionary->expanded[id];
	block = *whole;
	block.id = id;
	block.value_count = stored->part.value_count;
	nrm_block_cut(&dictionary->arena, &block, stored->part.first, stored->part.count);
	return keep_expanded(dictionary, &block);
}
