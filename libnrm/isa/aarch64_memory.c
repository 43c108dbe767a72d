/* SPDX-License-Identifier: MIT */
/* A64's loads and stores. */
#include "libnrm/isa/aarch64.h"

#define BOTH_WAYS (NRM_FACT_LOAD | NRM_FACT_STORE)

static void transfer(struct nrm_facts *facts, bool loads, unsigned int id)
{
	facts->flags |= loads ? NRM_FACT_LOAD : NRM_FACT_STORE;
	nrm_facts_add(loads ? facts->writes : facts->reads, id);
}

static bool address_from(uint32_t word, struct nrm_facts *facts, enum nrm_category category,
			 bool writes_back, unsigned int index)
{
	unsigned int base = a64_x_or_sp(word, A64_RN);

	return a64_operation(facts, category, writes_back ? base : 0, base, index);
}

static unsigned int data_register(uint32_t word, unsigned int field)
{
	return a64_bits(word, 26, 1) ? a64_v(word, field) : a64_x(word, field);
}

/* ld1 to ld4 and st1 to st4, of whole registers or of one lane. */
static bool structures(uint32_t word, struct nrm_facts *facts)
{
	static const uint8_t whole_counts[16] = {
		[0] = 4, [2] = 4, [4] = 3, [6] = 3, [7] = 1, [8] = 2, [10] = 2
	};
	bool loads = a64_bits(word, 22, 1), advances = a64_bits(word, 23, 1), merges = false;
	unsigned int count = whole_counts[a64_bits(word, 12, 4)];
	unsigned int bytes = 8 << a64_bits(word, 30, 1);

	if (a64_bits(word, 24, 1)) {
		unsigned int scale = a64_bits(word, 14, 2);

		count = (a64_bits(word, 13, 1) << 1 | a64_bits(word, 21, 1)) + 1;
		merges = scale != 3;
		if (scale == 3)
			scale = a64_bits(word, 10, 2);
		else if (scale == 2)
			scale += a64_bits(word, 10, 1);
		bytes = 1 << scale;
	}
	facts->access_size = count * bytes;
	for (unsigned int i = 0; i < count; i++) {
		transfer(facts, loads, a64_v(word + i, A64_RD));
		nrm_facts_add(facts->reads, merges ? a64_v(word + i, A64_RD) : 0);
	}
	address_from(word, facts, NRM_CATEGORY_MOVE, advances, advances ? a64_x(word, A64_RM) : 0);
	return count;
}

static bool compare_and_swap(uint32_t word, struct nrm_facts *facts, unsigned int registers)
{
	for (unsigned int i = 0; i < registers; i++) {
		unsigned int compared = a64_x(word | i << A64_RM, A64_RM);

		a64_operation(facts, NRM_CATEGORY_ATOMIC, compared, compared,
			      a64_x(word | i, A64_RD));
	}
	facts->flags = BOTH_WAYS;
	return address_from(word, facts, NRM_CATEGORY_ATOMIC, false, 0);
}

static bool exclusive_or_ordered(uint32_t word, struct nrm_facts *facts)
{
	bool ordered = a64_bits(word, 23, 1), loads = a64_bits(word, 22, 1);
	bool paired = a64_bits(word, 21, 1);

	facts->access_size = 1 << (word >> 30);
	if (paired && ordered)
		return compare_and_swap(word, facts, 1);
	if (paired)
		facts->access_size = 8 << a64_bits(word, 30, 1);
	if (paired && !(word >> 31))
		return compare_and_swap(word, facts, 2);
	transfer(facts, loads, a64_x(word, A64_RD));
	transfer(facts, loads, paired ? a64_x(word, A64_RA) : 0);
	if (!ordered && !loads)
		nrm_facts_add(facts->writes, a64_x(word, A64_RM));
	return address_from(word, facts, NRM_CATEGORY_ATOMIC, false, 0);
}

static bool literal(uint32_t word, struct nrm_facts *facts)
{
	unsigned int scale = word >> 30;

	if (scale == 3)
		return a64_operation(facts, NRM_CATEGORY_NOP, 0, 0, 0);
	facts->access_size = 4 << (a64_bits(word, 26, 1) ? scale : scale & 1);
	facts->category = NRM_CATEGORY_MOVE;
	transfer(facts, true, data_register(word, A64_RD));
	return true;
}

static bool pair(uint32_t word, struct nrm_facts *facts)
{
	unsigned int scale = word >> 30;
	bool loads = a64_bits(word, 22, 1);

	if (!a64_bits(word, 26, 1))
		scale = scale == 1 ? !loads : scale / 2; /* ldpsw and stgp share a code. */
	facts->access_size = 8 << scale;
	transfer(facts, loads, data_register(word, A64_RD));
	transfer(facts, loads, data_register(word, A64_RA));
	return address_from(word, facts, NRM_CATEGORY_MOVE, a64_bits(word, 23, 1), 0);
}

static bool atomic(uint32_t word, struct nrm_facts *facts)
{
	unsigned int operation = a64_bits(word, 12, 4);

	facts->access_size = 1 << (word >> 30);
	transfer(facts, true, a64_x(word, A64_RD));
	if (operation <= 8)
		transfer(facts, false, a64_x(word, A64_RM));
	address_from(word, facts, NRM_CATEGORY_ATOMIC, false, 0);
	return operation <= 8 || operation == 12; /* ldadd to swp, and ldapr */
}

static bool single(uint32_t word, struct nrm_facts *facts, bool writes_back, unsigned int index)
{
	unsigned int scale = word >> 30, operation = a64_bits(word, 22, 2);
	bool loads = operation != 0;

	if (a64_bits(word, 26, 1)) {
		loads = operation & 1;
		scale = operation & 2 ? 4 : scale;
	} else if (scale == 3 && operation == 2) { /* prfm */
		return address_from(word, facts, NRM_CATEGORY_NOP, false, index);
	}
	facts->access_size = 1 << scale;
	transfer(facts, loads, data_register(word, A64_RD));
	return address_from(word, facts, NRM_CATEGORY_MOVE, writes_back, index);
}

/* Tags are not data, but stzg and stz2g also zero their granules. */
static bool tags(uint32_t word, struct nrm_facts *facts)
{
	unsigned int operation = a64_bits(word, 22, 2), indexing = a64_bits(word, 10, 2);

	if (indexing && (operation & 1)) {
		facts->flags = NRM_FACT_STORE;
		facts->access_size = operation == 1 ? 16 : 32;
	}
	if (indexing)
		nrm_facts_add(facts->reads, a64_x_or_sp(word, A64_RD));
	else
		nrm_facts_add(operation & 1 ? facts->writes : facts->reads, a64_x(word, A64_RD));
	return address_from(word, facts, NRM_CATEGORY_SYSTEM, indexing & 1, 0);
}

static bool is_fill(uint32_t word)
{
	return a64_bits(word, 22, 2) == 3;
}

static bool starts_block_operation(uint32_t word)
{
	return !a64_bits(word, is_fill(word) ? 14 : 22, 2);
}

int a64_block_accesses(uint32_t word, uint64_t to, uint64_t from, uint64_t size,
		       struct nrm_access out[2])
{
	int count = 0;

	if (!starts_block_operation(word) || !size)
		return 0;
	if (!is_fill(word))
		out[count++] = (struct nrm_access){ from, size, false };
	out[count++] = (struct nrm_access){ to, size, true };
	return count;
}

static bool block_operation(uint32_t word, struct nrm_facts *facts)
{
	a64_operation(facts, NRM_CATEGORY_STRING, a64_x(word, A64_RD), a64_x(word, A64_RD), 0);
	a64_operation(facts, NRM_CATEGORY_STRING, a64_x(word, A64_RN), a64_x(word, A64_RN), 0);
	a64_operation(facts, NRM_CATEGORY_STRING, is_fill(word) ? 0 : a64_x(word, A64_RM),
		      a64_x(word, A64_RM), 0);
	nrm_facts_add(starts_block_operation(word) ? facts->writes : facts->reads, NRM_REG_FLAGS);
	if (starts_block_operation(word))
		facts->flags |= NRM_FACT_STORE | (is_fill(word) ? 0 : NRM_FACT_LOAD);
	return true;
}

bool a64_load_store(uint32_t word, struct nrm_facts *facts)
{
	if (a64_is_block_operation(word))
		return block_operation(word, facts);
	if (a64_matches(word, 0xbe000000, 0x0c000000))
		return structures(word, facts);
	if (a64_matches(word, 0x3f000000, 0x08000000))
		return exclusive_or_ordered(word, facts);
	if (a64_matches(word, 0x3b000000, 0x18000000))
		return literal(word, facts);
	if (a64_matches(word, 0x3a000000, 0x28000000))
		return pair(word, facts);
	if (a64_matches(word, 0xff200000, 0xd9200000))
		return tags(word, facts);
	if (a64_matches(word, 0x3b000000, 0x39000000) || /* An unsigned offset */
	    a64_matches(word, 0x3f200c00, 0x19000000)) /* ldapur, stlur */
		return single(word, facts, false, 0);
	if (a64_matches(word, 0x3b200000, 0x38000000))
		return single(word, facts, a64_bits(word, 10, 1), 0);
	if (a64_matches(word, 0x3b200c00, 0x38200800))
		return single(word, facts, false, a64_x(word, A64_RM));
	if (a64_matches(word, 0x3f200c00, 0x38200000))
		return atomic(word, facts);
	if (a64_matches(word, 0xff200400, 0xf8200400)) /* ldraa and ldrab are ldr with a check. */
		return single((word & ~0xc00000U) | 0x400000, facts, a64_bits(word, 11, 1), 0);
	return false;
}
