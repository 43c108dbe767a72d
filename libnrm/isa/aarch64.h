/* SPDX-License-Identifier: MIT */
/* What the files of the A64 decoder share. Each decodes one of the manual's top-level groups. */
#ifndef LIBNRM_ISA_AARCH64_H
#define LIBNRM_ISA_AARCH64_H

#include "libnrm/isa/arch.h"

/* Ids in struct nrm_facts, beside NRM_REG_STACK and NRM_REG_FLAGS. */
enum aarch64_register_id {
	AARCH64_ID_X = NRM_REG_FLAGS + 1,
	AARCH64_ID_LINK = AARCH64_ID_X + 30,
	AARCH64_ID_V = AARCH64_ID_X + 32, /* Also z0 to z31. */
	AARCH64_ID_P = AARCH64_ID_V + 32,
	AARCH64_ID_SYSTEM = AARCH64_ID_P + 16,
};

/* The lowest bits of the register fields. */
enum {
	A64_RD = 0,
	A64_RN = 5,
	A64_RA = 10,
	A64_RM = 16
};

static inline unsigned int a64_bits(uint32_t word, unsigned int low, unsigned int count)
{
	return word >> low & ((1U << count) - 1);
}

static inline int64_t a64_signed_bits(uint32_t word, unsigned int low, unsigned int count)
{
	return (int64_t)((uint64_t)a64_bits(word, low, count) << (64 - count)) >> (64 - count);
}

static inline bool a64_matches(uint32_t word, uint32_t mask, uint32_t value)
{
	return (word & mask) == value;
}

/* Each gives the id of the register in a field. For a64_x(), 31 is the zero register: none. */
static inline unsigned int a64_x(uint32_t word, unsigned int field)
{
	return a64_bits(word, field, 5) == 31 ? 0 : AARCH64_ID_X + a64_bits(word, field, 5);
}

static inline unsigned int a64_x_or_sp(uint32_t word, unsigned int field)
{
	return a64_x(word, field) ? a64_x(word, field) : NRM_REG_STACK;
}

static inline unsigned int a64_v(uint32_t word, unsigned int field)
{
	return AARCH64_ID_V + a64_bits(word, field, 5);
}

/* Any id may be 0. */
static inline bool a64_operation(struct nrm_facts *facts, enum nrm_category category,
				 unsigned int result, unsigned int first, unsigned int second)
{
	facts->category = category;
	nrm_facts_add(facts->writes, result);
	nrm_facts_add(facts->reads, first);
	nrm_facts_add(facts->reads, second);
	return true;
}

bool a64_load_store(uint32_t word, struct nrm_facts *facts);
bool a64_float_and_simd(uint32_t word, struct nrm_facts *facts);
bool a64_scalable(uint32_t word, struct nrm_facts *facts);

/*
 * A copy or a fill is three instructions in a row, such as cpyp, cpym and cpye. Each processor
 * shares the bytes out among them in its own way, so all count for the first.
 */
static inline bool a64_is_block_operation(uint32_t word)
{
	return a64_matches(word, 0xfb200c00, 0x19000400);
}

/* Takes the registers in the fields Rd, Rm and Rn before the instruction. Returns the count. */
int a64_block_accesses(uint32_t word, uint64_t to, uint64_t from, uint64_t size,
		       struct nrm_access out[2]);

/* What an SVE access depends on and may itself overwrite. */
struct a64_scalable_state {
	unsigned int vector_bytes;
	uint8_t predicate[32]; /* The one in bits 10 to 12. */
	uint8_t vector[256]; /* That of a64_scalable_address_vector(). */
};

/* These take a word from SVE's groups of loads and stores. */
bool a64_scalable_only_prefetches(uint32_t word);
unsigned int a64_scalable_address_vector(uint32_t word);
/* Whether it loads only as far as it can without a fault, and notes that in the FFR. */
bool a64_scalable_may_stop(uint32_t word);
/*
 * `base` and `index` are the general registers in the fields Rn and Rm. `loaded` is the FFR after
 * the instruction, or NULL. Returns the count, or -1 when the accesses are unknown or too many.
 */
int a64_scalable_accesses(uint32_t word, uint64_t base, uint64_t index,
			  const struct a64_scalable_state *before, const uint8_t *loaded,
			  struct nrm_access out[NRM_MAX_INSN_ACCESSES]);

#endif
