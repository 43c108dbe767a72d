/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * The data references of a block, prepared once so that each execution costs a few additions. A
 * read-modify-write is one reference. Prefetches and flushes are none.
 */
#ifndef POST_ANALYSES_REFERENCES_H
#define POST_ANALYSES_REFERENCES_H

#include "post/code/replay.h"

enum reference_use {
	REFERENCE_READ = 1 << 0,
	REFERENCE_WRITE = 1 << 1,
};

struct reference {
	int64_t displacement;
	uint32_t site;
	uint16_t size; /* 0 when the address is no plain sum: the instruction is then evaluated in
			  full. */
	uint16_t insn;
	uint8_t use; /* enum reference_use */
	uint8_t base, index, index_shift;
	int8_t base_mask, index_mask, shift_mask; /* -1 for a term that counts, else 0. */
};

struct references {
	uint32_t count;
	struct reference list[];
};

/* None of the plain ones is longer than `longest`. Free the result with g_free(). */
struct references *references_new(const struct nrm_code *code, uint64_t longest);

/* For a table by code, of structures from g_malloc(). */
static inline void **code_slot(GPtrArray *table, const struct nrm_code *code)
{
	if (G_UNLIKELY(code->raw->id >= table->len))
		g_ptr_array_set_size(table, (int)code->raw->id + 1);
	return &table->pdata[code->raw->id];
}

static inline const uint64_t *references_values(const struct nrm_executed_block *block)
{
	static const uint64_t none[1];

	return block->code->value_count ? block->values : none;
}

/* For one with a size. `values` are from references_values(). */
static inline uint64_t reference_address(const struct reference *reference, const uint64_t *values,
					 uint64_t shift)
{
	return reference->displacement + (values[reference->base] & (int64_t)reference->base_mask) +
	       ((values[reference->index] & (int64_t)reference->index_mask)
		<< reference->index_shift) +
	       (shift & (int64_t)reference->shift_mask);
}

typedef void reference_fn(void *context, uint32_t site, uint64_t address, uint64_t size,
			  unsigned int use);

/* For one without a size. An access of over `longest`, a power of two, is cut at its multiples. */
void reference_evaluate(const struct reference *reference, const struct nrm_executed_block *block,
			uint64_t longest, reference_fn *visit, void *context);

static inline __attribute__((always_inline)) void
references_each(const struct references *references, const struct nrm_executed_block *block,
		uint64_t longest, reference_fn *visit, void *context)
{
	const uint64_t *values = references_values(block);

	for (const struct reference *reference = references->list;
	     reference < references->list + references->count; reference++) {
		if (G_LIKELY(reference->size))
			visit(context, reference->site,
			      reference_address(reference, values, block->shift), reference->size,
			      reference->use);
		else
			reference_evaluate(reference, block, longest, visit, context);
	}
}

#endif
