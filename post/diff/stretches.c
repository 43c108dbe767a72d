/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/diff/stretches.h"

#define SLOT_BITS 18
#define SLOTS (1U << SLOT_BITS)

/* value[base] * has_base + value[index] * scale: an address, less its constant part. */
struct term {
	uint8_t base, has_base, index, scale;
};

struct check {
	struct term terms[2];
	uint64_t shift;
};

struct stretch {
	uint64_t starts[2]; /* See start_key(). */
	const struct nrm_site *last;
	uint64_t code_shift; /* Addresses relative to the code move with it, and have no check. */
	uint32_t epoch;
	uint32_t insn_count;
	uint32_t check_count;
	uint32_t next_index[2]; /* 0 where the block ends. */
	struct check checks[];
};

struct stretches {
	struct layouts *layouts;
	bool with_data;
	GArray *checks; /* Of the stretch that is being remembered. */
	unsigned int count;
	struct stretch *slots[SLOTS];
};

struct stretches *stretches_new(struct layouts *layouts, bool with_data)
{
	struct stretches *stretches = g_new0(struct stretches, 1);

	stretches->layouts = layouts;
	stretches->with_data = with_data;
	stretches->checks = TABLE_NEW(struct check);
	return stretches;
}

static void forget_all(struct stretches *stretches)
{
	for (size_t i = 0; stretches->count; i++) {
		stretches->count -= stretches->slots[i] != NULL;
		g_clear_pointer(&stretches->slots[i], g_free);
	}
}

void stretches_free(struct stretches *stretches)
{
	forget_all(stretches);
	g_array_unref(stretches->checks);
	g_free(stretches);
}

static inline uint64_t start_key(uint32_t block, uint32_t index)
{
	return (uint64_t)index << 32 | block;
}

/* The stretch's slot, or the empty one where it belongs. */
static inline struct stretch **slot_of(struct stretches *stretches, uint64_t a, uint64_t b)
{
	size_t at = (a * 0x9e3779b97f4a7c15 + b * 0xc2b2ae3d27d4eb4f) >> (64 - SLOT_BITS);

	while (stretches->slots[at] &&
	       (stretches->slots[at]->starts[0] != a || stretches->slots[at]->starts[1] != b))
		at = (at + 1) % SLOTS;
	return &stretches->slots[at];
}

static inline uint64_t evaluate(struct term term, const uint64_t *values)
{
	return values[term.base] * term.has_base + values[term.index] * term.scale;
}

static struct term term_of(uint8_t base, uint8_t index, uint8_t shift)
{
	const bool has_base = base != NRM_NO_VALUE, has_index = index != NRM_NO_VALUE;

	return (struct term){ has_base ? base : 0, has_base, has_index ? index : 0,
			      has_index ? 1U << shift : 0 };
}

static bool is_constant(struct term term)
{
	return !term.has_base && !term.scale;
}

/* False when the check could not be made without reading past a block's values. */
static bool add_check(GArray *checks, const struct stretch_start starts[2], struct term a,
		      struct term b)
{
	struct check check = { .terms = { a, b } };

	if (is_constant(a) && is_constant(b))
		return true;
	if (!starts[0].block->value_count || !starts[1].block->value_count)
		return false;
	for (guint i = 0; i < checks->len; i++)
		if (!memcmp(g_array_index(checks, struct check, i).terms, check.terms,
			    sizeof(check.terms)))
			return true;
	check.shift = evaluate(b, starts[1].values) - evaluate(a, starts[0].values);
	g_array_append_val(checks, check);
	return true;
}

static bool add_value_check(GArray *checks, const struct stretch_start starts[2], uint8_t a,
			    uint8_t b)
{
	return add_check(checks, starts, term_of(a, NRM_NO_VALUE, 0), term_of(b, NRM_NO_VALUE, 0));
}

/* Whether its address is a sum, and was compared: an empty range touches nothing. */
static bool is_checkable(const struct nrm_operand *operand, const uint64_t *values)
{
	if (operand->shift >= 8 || (operand->flags & NRM_OPERAND_ADDRESS32))
		return false;
	return operand->form == NRM_OPERAND_PLAIN || operand->form == NRM_OPERAND_PREFETCH ||
	       operand->form == NRM_OPERAND_FLUSH ||
	       (operand->form == NRM_OPERAND_RANGE && operand->base != NRM_NO_VALUE &&
		operand->extra != NRM_NO_VALUE && values[operand->base] != values[operand->extra]);
}

static bool add_operand_checks(GArray *checks, const struct stretch_start starts[2],
			       const struct nrm_operand *a, const struct nrm_operand *b)
{
	if (a->form != b->form || !is_checkable(a, starts[0].values) ||
	    !is_checkable(b, starts[1].values))
		return false;
	if (a->form == NRM_OPERAND_RANGE && !add_value_check(checks, starts, a->extra, b->extra))
		return false;
	return add_value_check(checks, starts, a->segment, b->segment) &&
	       add_check(checks, starts, term_of(a->base, a->index, a->shift),
			 term_of(b->base, b->index, b->shift));
}

static bool add_insn_checks(GArray *checks, const struct stretch_start starts[2], uint32_t offset)
{
	const struct nrm_block *left = starts[0].block->raw, *right = starts[1].block->raw;
	const struct nrm_insn *a = &left->insns[starts[0].index + offset];
	const struct nrm_insn *b = &right->insns[starts[1].index + offset];

	if (a->operand_count != b->operand_count)
		return false;
	for (unsigned int i = 0; i < a->operand_count; i++)
		if (!add_operand_checks(checks, starts, &left->operands[a->first_operand + i],
					&right->operands[b->first_operand + i]))
			return false;
	return true;
}

/* Fills in what depends on the instructions. False when they must be looked at each time. */
static bool describe(struct stretches *stretches, const struct stretch_start starts[2],
		     struct stretch *stretch)
{
	const struct nrm_code *block = starts[0].block;
	const bool with_data = stretches->with_data && !(block->raw->flags & NRM_BLOCK_KERNEL);

	g_array_set_size(stretches->checks, 0);
	for (uint32_t i = 0; with_data && i < stretch->insn_count; i++)
		if (!add_insn_checks(stretches->checks, starts, i))
			return false;
	stretch->last = block->sites[starts[0].index + stretch->insn_count - 1];
	stretch->check_count = stretches->checks->len;
	return true;
}

void stretches_remember(struct stretches *stretches, const struct stretch_start starts[2])
{
	struct stretch made = { .code_shift = starts[1].shift - starts[0].shift,
				.epoch = stretches->layouts->epoch,
				.insn_count = MIN(starts[0].block->insn_count - starts[0].index,
						  starts[1].block->insn_count - starts[1].index) };
	struct stretch **slot;

	for (int side = 0; side < 2; side++) {
		const struct nrm_code *block = starts[side].block;

		made.starts[side] = start_key(block->raw->id, starts[side].index);
		made.next_index[side] = stretches->layouts->sides[side].index;
	}
	if (!describe(stretches, starts, &made))
		return;
	if (stretches->count == SLOTS / 2)
		forget_all(stretches);
	slot = slot_of(stretches, made.starts[0], made.starts[1]);
	stretches->count += !*slot;
	*slot = g_realloc(*slot, sizeof(made) + made.check_count * sizeof(struct check));
	**slot = made;
	for (uint32_t i = 0; i < made.check_count; i++)
		(*slot)->checks[i] = g_array_index(stretches->checks, struct check, i);
}

static inline bool holds(const struct stretch *stretch, const uint64_t *left, const uint64_t *right)
{
	uint64_t changed = 0;

	for (const struct check *check = stretch->checks, *end = check + stretch->check_count;
	     check < end; check++)
		changed |= (evaluate(check->terms[1], right) - evaluate(check->terms[0], left)) ^
			   check->shift;
	return !changed;
}

/* The part of a cursor that moves, as local variables. */
struct walker {
	const struct nrm_executed_block *block, *end;
	uint32_t index;
};

static inline struct walker walker_of(const struct cursor *cursor)
{
	return (struct walker){ cursor->blocks, cursor->blocks + cursor->blocks_left,
				cursor->index };
}

static inline void walk(struct walker *walker, const struct stretch *stretch, int side)
{
	walker->index = stretch->next_index[side];
	walker->block += !walker->index;
}

static void move_cursor(struct cursor *cursor, struct walker to, uint64_t insns)
{
	cursor->blocks = to.block;
	cursor->blocks_left = to.end - to.block;
	cursor->index = to.index;
	cursor->position += insns;
}

const struct nrm_site *stretches_pass(struct stretches *stretches)
{
	struct cursor *sides = stretches->layouts->sides;
	struct walker a = walker_of(&sides[0]), b = walker_of(&sides[1]);
	const uint32_t epoch = stretches->layouts->epoch;
	const struct nrm_site *last = NULL;
	uint64_t insns = 0;

	while (a.block < a.end && b.block < b.end) {
		const struct stretch *stretch =
			*slot_of(stretches, start_key(a.block->code->raw->id, a.index),
				 start_key(b.block->code->raw->id, b.index));

		if (!stretch || stretch->epoch != epoch ||
		    stretch->code_shift != b.block->shift - a.block->shift ||
		    !holds(stretch, a.block->values, b.block->values))
			break;
		walk(&a, stretch, 0);
		walk(&b, stretch, 1);
		insns += stretch->insn_count;
		last = stretch->last;
	}
	move_cursor(&sides[0], a, insns);
	move_cursor(&sides[1], b, insns);
	return last;
}
