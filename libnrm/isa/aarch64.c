/* SPDX-License-Identifier: MIT */
/* A64's integer, branch and system instructions. Reserved encodings may pass for their kin. */
#include "libnrm/isa/aarch64.h"

#include <endian.h>
#include <string.h>

#define ZEROED_BLOCK_BYTES 64 /* Of dc zva, on nearly every processor. */

static bool data_with_immediate(uint32_t word, struct nrm_facts *facts)
{
	unsigned int variant = a64_bits(word, 29, 2), result = a64_x(word, A64_RD);
	bool sets_flags;

	switch (a64_bits(word, 23, 3)) {
	case 0: /* adr, adrp */
	case 1:
		return a64_operation(facts, NRM_CATEGORY_INTEGER, result, 0, 0);
	case 3: /* smax and its kin; addg, subg */
		return a64_operation(facts, NRM_CATEGORY_INTEGER, result, a64_x(word, A64_RN), 0);
	case 2: /* add, sub */
		sets_flags = variant & 1;
		a64_operation(facts, NRM_CATEGORY_INTEGER,
			      sets_flags ? result : a64_x_or_sp(word, A64_RD),
			      a64_x_or_sp(word, A64_RN), 0);
		break;
	case 4: /* and, orr, eor */
		sets_flags = variant == 3;
		a64_operation(facts, NRM_CATEGORY_INTEGER,
			      sets_flags ? result : a64_x_or_sp(word, A64_RD), a64_x(word, A64_RN),
			      0);
		break;
	case 5: /* movn, movz, movk */
		return a64_operation(facts, NRM_CATEGORY_MOVE, result, variant == 3 ? result : 0,
				     0);
	case 6: /* sbfm, bfm, ubfm */
		return a64_operation(facts, NRM_CATEGORY_INTEGER, result, a64_x(word, A64_RN),
				     variant == 1 ? result : 0);
	default: /* extr */
		return a64_operation(facts, NRM_CATEGORY_INTEGER, result, a64_x(word, A64_RN),
				     a64_x(word, A64_RM));
	}
	nrm_facts_add(facts->writes, sets_flags ? NRM_REG_FLAGS : 0);
	return true;
}

static bool data_with_one_or_two(uint32_t word, struct nrm_facts *facts)
{
	unsigned int result = a64_x(word, A64_RD), first = a64_x(word, A64_RN);
	unsigned int opcode = a64_bits(word, 10, 6);

	if (!a64_bits(word, 30, 1))
		return a64_operation(facts,
				     opcode >> 1 == 1 ? NRM_CATEGORY_DIVIDE : NRM_CATEGORY_INTEGER,
				     result, first, a64_x(word, A64_RM));
	if (a64_bits(word, 16, 1)) /* Pointer authentication works in place. */
		return a64_operation(facts, NRM_CATEGORY_INTEGER, result, result,
				     opcode < 8 ? a64_x_or_sp(word, A64_RN) : 0);
	return a64_operation(facts, NRM_CATEGORY_INTEGER, result, first, 0);
}

static bool data_with_registers(uint32_t word, struct nrm_facts *facts)
{
	unsigned int result = a64_x(word, A64_RD), first = a64_x(word, A64_RN);
	unsigned int second = a64_x(word, A64_RM);
	enum nrm_category category = NRM_CATEGORY_INTEGER;
	bool sets_flags = a64_bits(word, 29, 1), uses_flags = false;

	if (a64_matches(word, 0x1f000000, 0x0a000000)) { /* and, orr, eor */
		sets_flags = a64_bits(word, 29, 2) == 3;
		if (a64_matches(word, 0x7fe0ffe0, 0x2a0003e0))
			category = NRM_CATEGORY_MOVE;
	} else if (a64_matches(word, 0x1f200000, 0x0b200000)) { /* add, sub with an extension */
		first = a64_x_or_sp(word, A64_RN);
		result = sets_flags ? result : a64_x_or_sp(word, A64_RD);
	} else if (a64_matches(word, 0x1f000000, 0x1b000000)) { /* madd and its kin */
		category = NRM_CATEGORY_MULTIPLY;
		if (a64_bits(word, 21, 2) != 2)
			nrm_facts_add(facts->reads, a64_x(word, A64_RA));
	} else if (a64_matches(word, 0x1fe00000, 0x1ac00000)) {
		return data_with_one_or_two(word, facts);
	} else if (a64_matches(word, 0x1fe00000, 0x1a400000)) { /* ccmp, ccmn */
		uses_flags = true;
		result = 0;
		second = a64_bits(word, 11, 1) ? 0 : second;
	} else if (a64_bits(word, 28, 1)) { /* adc, sbc, csel and its kin; rmif, setf */
		uses_flags = true;
		if (a64_matches(word, 0x40800c00, 0x00800000))
			category = NRM_CATEGORY_MOVE;
		if (!a64_bits(word, 23, 1) && a64_bits(word, 10, 6))
			result = second = 0;
	}
	a64_operation(facts, category, result, first, second);
	nrm_facts_add(facts->reads, uses_flags ? NRM_REG_FLAGS : 0);
	nrm_facts_add(facts->writes, sets_flags ? NRM_REG_FLAGS : 0);
	return true;
}

static bool direct_branch(struct nrm_facts *facts, enum nrm_flow flow, uint64_t address,
			  uint32_t offset, unsigned int bits, unsigned int tested)
{
	facts->flow = flow;
	facts->flags = NRM_FACT_TARGET | (flow == NRM_FLOW_CONDITIONAL ? NRM_FACT_CONDITIONAL : 0);
	facts->target = address + ((int64_t)((uint64_t)offset << (64 - bits)) >> (62 - bits));
	return a64_operation(facts, NRM_CATEGORY_BRANCH,
			     flow == NRM_FLOW_CALL ? AARCH64_ID_LINK : 0, tested, 0);
}

static bool register_branch(uint32_t word, struct nrm_facts *facts)
{
	unsigned int target = a64_x(word, A64_RN);
	unsigned int modifier = a64_bits(word, 24, 1) ? a64_x_or_sp(word, A64_RD) : 0;

	switch (a64_bits(word, 21, 3)) {
	case 0:
		facts->flow = NRM_FLOW_INDIRECT_JUMP;
		return a64_operation(facts, NRM_CATEGORY_BRANCH, 0, target, modifier);
	case 1:
		facts->flow = NRM_FLOW_INDIRECT_CALL;
		return a64_operation(facts, NRM_CATEGORY_BRANCH, AARCH64_ID_LINK, target, modifier);
	case 2:
		facts->flow = NRM_FLOW_RETURN;
		if (a64_bits(word, 11, 1)) /* retaa, retab */
			return a64_operation(facts, NRM_CATEGORY_BRANCH, 0, AARCH64_ID_LINK,
					     NRM_REG_STACK);
		return a64_operation(facts, NRM_CATEGORY_BRANCH, 0, target, 0);
	default:
		facts->flow = NRM_FLOW_INTERRUPT_RETURN;
		return a64_operation(facts, NRM_CATEGORY_SYSTEM, 0, 0, 0);
	}
}

static bool system_operation(uint32_t word, struct nrm_facts *facts)
{
	unsigned int operand = a64_x(word, A64_RD);
	unsigned int named =
		a64_matches(word, 0x1fffe0, 0x1b4200) ? NRM_REG_FLAGS : AARCH64_ID_SYSTEM;

	if (a64_matches(word, 0xffffff1f, 0xd503231f)) /* paciasp, autiasp and their kin */
		return a64_operation(facts, NRM_CATEGORY_INTEGER, AARCH64_ID_LINK, AARCH64_ID_LINK,
				     a64_bits(word, 5, 1) ? NRM_REG_STACK : 0);
	if (a64_matches(word, 0xfffff01f, 0xd503201f))
		return a64_operation(facts, NRM_CATEGORY_NOP, 0, 0, 0);
	if (a64_matches(word, 0xfffff01f, 0xd503301f)) /* Barriers */
		return a64_operation(facts, NRM_CATEGORY_ATOMIC, 0, 0, 0);
	if (a64_matches(word, 0xffffffe0, 0xd50b7420)) { /* dc zva */
		facts->flags = NRM_FACT_STORE;
		facts->access_size = ZEROED_BLOCK_BYTES;
		return a64_operation(facts, NRM_CATEGORY_MOVE, 0, operand, 0);
	}
	if (a64_bits(word, 21, 1)) /* mrs */
		return a64_operation(facts, NRM_CATEGORY_SYSTEM, operand, named, 0);
	return a64_operation(facts, NRM_CATEGORY_SYSTEM, a64_bits(word, 20, 1) ? named : 0, operand,
			     0);
}

static bool branch_or_system(uint32_t word, uint64_t address, struct nrm_facts *facts)
{
	if (a64_matches(word, 0x7c000000, 0x14000000))
		return direct_branch(facts, word >> 31 ? NRM_FLOW_CALL : NRM_FLOW_JUMP, address,
				     word, 26, 0);
	if (a64_matches(word, 0x7c000000, 0x34000000)) /* cbz, tbz */
		return direct_branch(facts, NRM_FLOW_CONDITIONAL, address, word >> 5,
				     a64_bits(word, 25, 1) ? 14 : 19, a64_x(word, A64_RD));
	if (a64_matches(word, 0xff00000e, 0x5400000e)) /* b.al */
		return direct_branch(facts, NRM_FLOW_JUMP, address, word >> 5, 19, 0);
	if (a64_matches(word, 0xff000000, 0x54000000))
		return direct_branch(facts, NRM_FLOW_CONDITIONAL, address, word >> 5, 19,
				     NRM_REG_FLAGS);
	if (a64_matches(word, 0xfe000000, 0xd6000000))
		return register_branch(word, facts);
	if (a64_matches(word, 0xffc00000, 0xd5000000))
		return system_operation(word, facts);
	if (a64_matches(word, 0xffe0001f, 0xd4000001)) {
		facts->flow = NRM_FLOW_SYSCALL;
		return a64_operation(facts, NRM_CATEGORY_SYSTEM, AARCH64_ID_X, AARCH64_ID_X + 8, 0);
	}
	facts->flow = NRM_FLOW_TRAP;
	facts->category = NRM_CATEGORY_SYSTEM;
	return a64_matches(word, 0xff000000, 0xd4000000);
}

bool nrm_aarch64_facts(const uint8_t *bytes, size_t size, uint64_t address, struct nrm_facts *ret)
{
	uint32_t word;

	if (size < sizeof(word))
		return false;
	memcpy(&word, bytes, sizeof(word));
	word = le32toh(word);
	ret->length = sizeof(word);
	if (a64_matches(word, 0x1c000000, 0x10000000))
		return data_with_immediate(word, ret);
	if (a64_matches(word, 0x1c000000, 0x14000000))
		return branch_or_system(word, address, ret);
	if (a64_matches(word, 0x0a000000, 0x08000000))
		return a64_load_store(word, ret);
	if (a64_matches(word, 0x0e000000, 0x0a000000))
		return data_with_registers(word, ret);
	if (a64_matches(word, 0x0e000000, 0x0e000000))
		return a64_float_and_simd(word, ret);
	if (a64_matches(word, 0x1e000000, 0x04000000))
		return a64_scalable(word, ret);
	ret->flow = NRM_FLOW_TRAP;
	ret->category = NRM_CATEGORY_SYSTEM;
	return word >> 16 == 0; /* udf */
}
