/* SPDX-License-Identifier: MIT */
#ifndef LIBNRM_OPERANDS_H
#define LIBNRM_OPERANDS_H

#include <nrm.h>

/* Whether it keeps the format's limits, and its operands use only values that it has. */
bool nrm_block_valid(const struct nrm_block *block);

static inline uint64_t nrm_term(const uint64_t *values, unsigned int slot)
{
	return slot == NRM_NO_VALUE ? 0 : values[slot];
}

static inline uint64_t nrm_locate(const struct nrm_operand *operand, const uint64_t *values,
				  uint64_t base, uint64_t index)
{
	uint64_t offset = base + (index << operand->shift) + operand->displacement;

	if (operand->flags & NRM_OPERAND_ADDRESS32)
		offset = (uint32_t)offset;
	return nrm_term(values, operand->segment) + offset;
}

static inline uint64_t nrm_plain_address(const struct nrm_operand *operand, const uint64_t *values,
					 uint64_t shift)
{
	return nrm_locate(operand, values,
			  nrm_term(values, operand->base) +
				  (operand->flags & NRM_OPERAND_RELATIVE ? shift : 0),
			  nrm_term(values, operand->index));
}

/* The accesses of the instruction's operand with this number. */
unsigned int nrm_operand_accesses(const struct nrm_block *block, const struct nrm_insn *insn,
				  unsigned int number, const uint64_t *values, uint64_t shift,
				  struct nrm_access out[NRM_MAX_INSN_ACCESSES]);
/* Makes *ret the NRM_EVENT_REGISTER that says the same as a register's value, but for its time. */
void nrm_value_as_event(const struct nrm_value *value, struct nrm_event *ret);

#endif
