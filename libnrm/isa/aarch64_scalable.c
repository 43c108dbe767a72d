/* SPDX-License-Identifier: MIT */
/* The addresses of SVE's loads and stores. */
#include <string.h>

#include "libnrm/isa/aarch64.h"

/* How the address of each element comes about. */
struct shape {
	enum {
		SHAPE_UNKNOWN,
		SHAPE_REGISTER, /* ldr and str: a whole register, with no predicate. */
		SHAPE_BROADCAST, /* One element, if any is active. */
		SHAPE_CONTIGUOUS,
		SHAPE_SCATTERED, /* The base plus an element of a vector. */
	} kind;
	uint64_t base_register, index_register;
	uint64_t base;
	unsigned int bytes; /* In memory, of each element. */
	unsigned int lane_bytes, vector_bytes;
	unsigned int index_bits, index_shift;
	bool signed_index;
	bool may_stop; /* It loads only as far as it can without a fault. */
};

bool a64_scalable_only_prefetches(uint32_t word)
{
	return a64_matches(word, 0xbfa08000, 0x84200000) ||
	       a64_matches(word, 0xbe60e000, 0x8400e000) ||
	       a64_matches(word, 0xffc08000, 0x85c00000) ||
	       a64_matches(word, 0xfe60e000, 0x8400c000) ||
	       a64_matches(word, 0xffe08000, 0xc4608000);
}

/* Whether the vector of addresses is in the field of the base, not in that of the index. */
static bool has_vector_base(uint32_t word)
{
	if (word >> 29 == 7)
		return a64_matches(word, 0x40e000, 0x40a000) || a64_bits(word, 13, 3) == 1;
	return a64_matches(word, 0x408000, 0x008000);
}

unsigned int a64_scalable_address_vector(uint32_t word)
{
	return a64_bits(word, has_vector_base(word) ? A64_RN : A64_RM, 5);
}

/* A load's type gives both sizes. When the first is the larger, it extends the sign. */
static void set_type(struct shape *shape, unsigned int type)
{
	if (type >> 2 > (type & 3))
		type ^= 15;
	shape->bytes = 1U << (type >> 2);
	shape->lane_bytes = 1U << (type & 3);
}

/* With `registers` above 1, each element is a structure with a member for each of them. */
static void set_contiguous(struct shape *shape, uint32_t word, bool indexed, unsigned int registers)
{
	uint64_t lanes = shape->vector_bytes / shape->lane_bytes;

	shape->kind = SHAPE_CONTIGUOUS;
	shape->base = shape->base_register +
		      shape->bytes * (indexed ? shape->index_register
					      : a64_signed_bits(word, 16, 4) * lanes * registers);
	shape->bytes *= registers;
}

static void shape_contiguous_load(struct shape *shape, uint32_t word)
{
	unsigned int form = a64_bits(word, 13, 3), count = a64_bits(word, 21, 2);

	if (form < 2) { /* ld1rq, ld1ro */
		if (count > 1)
			return;
		shape->vector_bytes = 16U << count;
		set_contiguous(shape, word, !form, 1);
	} else if (form >= 6) {
		if (form == 6 || !a64_bits(word, 20, 1))
			set_contiguous(shape, word, form == 6, count + 1);
	} else if (form != 4) {
		set_type(shape, a64_bits(word, 21, 4));
		set_contiguous(shape, word, form != 5, 1);
		shape->may_stop = form == 3 || (form == 5 && a64_bits(word, 20, 1));
	}
}

static void set_scattered(struct shape *shape, uint32_t word, bool wide_lanes)
{
	shape->kind = SHAPE_SCATTERED;
	shape->lane_bytes = wide_lanes ? 8 : 4;
	shape->index_bits = 8 * shape->lane_bytes;
	if (has_vector_base(word))
		return;
	shape->base = shape->base_register;
	shape->index_shift = a64_bits(word, 21, 1) ? a64_bits(word, 23, 2) : 0;
}

static void shape_gather(struct shape *shape, uint32_t word)
{
	bool has_immediate = a64_bits(word, 21, 1);

	set_scattered(shape, word, a64_bits(word, 30, 1));
	shape->may_stop = a64_bits(word, 13, 1);
	if (has_vector_base(word)) {
		shape->base = has_immediate ? (uint64_t)a64_bits(word, 16, 5) * shape->bytes
					    : shape->index_register;
		shape->may_stop &= has_immediate;
	} else if (!a64_bits(word, 15, 1)) {
		shape->index_bits = 32;
		shape->signed_index = a64_bits(word, 22, 1);
	}
}

static void shape_store(struct shape *shape, uint32_t word)
{
	unsigned int form = a64_bits(word, 13, 3), count = a64_bits(word, 21, 2);

	if (form == 2 || (form == 7 && !a64_bits(word, 20, 1))) {
		shape->lane_bytes = 1U << count;
		if (shape->lane_bytes >= shape->bytes)
			set_contiguous(shape, word, form == 2, 1);
	} else if (form == 3 || form == 7) {
		set_contiguous(shape, word, form == 3, count + 1);
	} else if (form == 1 && count % 2 == 0) {
		set_scattered(shape, word, !count);
		shape->base = shape->index_register;
	} else if (form == 5) {
		set_scattered(shape, word, count != 3);
		if (has_vector_base(word))
			shape->base = (uint64_t)a64_bits(word, 16, 5) * shape->bytes;
	} else if (form >= 4) {
		set_scattered(shape, word, count < 2);
		shape->index_bits = 32;
		shape->signed_index = form == 6;
	}
}

static struct shape shape_of(uint32_t word, unsigned int vector_bytes, uint64_t base,
			     uint64_t index)
{
	unsigned int bytes = 1U << a64_bits(word, 23, 2);
	struct shape shape = { .base_register = base,
			       .index_register = a64_x(word, A64_RM) ? index : 0,
			       .bytes = bytes,
			       .lane_bytes = bytes,
			       .vector_bytes = vector_bytes };

	if (a64_matches(word, 0xffc0a000, 0x85800000) ||
	    a64_matches(word, 0xffc0a000, 0xe5800000)) {
		int64_t multiple = a64_signed_bits(word, 16, 6) * 8 + a64_bits(word, 10, 3);

		shape.kind = SHAPE_REGISTER;
		shape.bytes = a64_bits(word, 14, 1) ? vector_bytes : vector_bytes / 8;
		shape.base = shape.base_register + multiple * shape.bytes;
	} else if (a64_matches(word, 0xfe408000, 0x84408000)) {
		set_type(&shape, a64_bits(word, 23, 2) << 2 | a64_bits(word, 13, 2));
		shape.kind = SHAPE_BROADCAST;
		shape.base = shape.base_register + (uint64_t)a64_bits(word, 16, 6) * shape.bytes;
	} else if (word >> 29 == 5) {
		shape_contiguous_load(&shape, word);
	} else if (word >> 29 == 7) {
		shape_store(&shape, word);
	} else {
		shape_gather(&shape, word);
	}
	return shape;
}

static uint64_t element_address(const struct shape *shape, const uint8_t *vector, unsigned int lane)
{
	uint64_t index = 0;

	if (shape->kind != SHAPE_SCATTERED)
		return shape->base +
		       (shape->kind == SHAPE_CONTIGUOUS ? (uint64_t)lane * shape->bytes : 0);
	memcpy(&index, vector + (size_t)lane * shape->lane_bytes, shape->index_bits / 8);
	if (shape->signed_index)
		index = (int32_t)index;
	return shape->base + (index << shape->index_shift);
}

bool a64_scalable_may_stop(uint32_t word)
{
	return shape_of(word, 0, 0, 0).may_stop;
}

int a64_scalable_accesses(uint32_t word, uint64_t base, uint64_t index,
			  const struct a64_scalable_state *before, const uint8_t *loaded,
			  struct nrm_access out[NRM_MAX_INSN_ACCESSES])
{
	struct shape shape = shape_of(word, before->vector_bytes, base, index);
	bool is_single = shape.kind == SHAPE_REGISTER || shape.kind == SHAPE_BROADCAST;
	int count = 0;

	if (!before->vector_bytes || shape.kind == SHAPE_UNKNOWN)
		return -1;
	for (unsigned int at = 0; at < shape.vector_bytes && !(is_single && count);
	     at += shape.lane_bytes) {
		uint64_t address = element_address(&shape, before->vector, at / shape.lane_bytes);

		if (shape.kind != SHAPE_REGISTER &&
		    !((before->predicate[at / 8] & (loaded ? loaded[at / 8] : UINT8_MAX)) >>
			      at % 8 &
		      1))
			continue;
		if (shape.kind == SHAPE_CONTIGUOUS && count &&
		    out[count - 1].address + out[count - 1].size == address)
			out[count - 1].size += shape.bytes;
		else if (count == NRM_MAX_INSN_ACCESSES)
			return -1;
		else
			out[count++] = (struct nrm_access){ address, shape.bytes, word >> 29 == 7 };
	}
	return count;
}
