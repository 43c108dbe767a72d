/* SPDX-License-Identifier: MIT */
/* Turns block records into a chunk's flow, miss, size and delta sections, and back. */
#ifndef LIBNRM_CODEC_H
#define LIBNRM_CODEC_H

#include "libnrm/format.h"
#include "libnrm/writer.h"

#define NRM_SUCCESSORS (1U << 18)
#define NRM_HISTORY_LINES (1U << 14)
#define NRM_LINE_VALUES 8
#define NRM_LINE_STEP 2533 /* From a block's line to that of its next eight values. */
#define NRM_FLOW_MISS 0x80
#define NRM_ALWAYS_INLINE static inline __attribute__((always_inline))

/* What the codec needs to know of a block. All zero for an id that is not defined. */
struct nrm_block_summary {
	uint32_t token;
	uint16_t insns;
	uint16_t line;
};

/* `line_of` is the id of the block whose value history it shares, or 0. */
static inline struct nrm_block_summary nrm_summarise(const struct nrm_block_summary *summaries,
						     uint32_t id, uint32_t insns, uint32_t values,
						     uint32_t line_of)
{
	return (struct nrm_block_summary){
		.token = id << 8 | values,
		.insns = insns,
		.line = line_of ? summaries[line_of].line : id % NRM_HISTORY_LINES,
	};
}

/* All zero at the start of each chunk. */
struct nrm_predictor {
	uint64_t history[NRM_HISTORY_LINES][NRM_LINE_VALUES];
	uint32_t successors[NRM_SUCCESSORS];
	uint32_t previous_id;
};

static inline uint32_t nrm_successor_slot(uint32_t previous_id, uint32_t tag)
{
	return (previous_id * 32 + tag * 3) % NRM_SUCCESSORS;
}

/* Fresh pages, so that a thread that runs little code touches few. */
struct nrm_predictor *nrm_predictor_new(void);
void nrm_predictor_free(struct nrm_predictor *predictor);

struct nrm_encoding {
	const struct nrm_block_summary *summaries; /* One for every possible id. */
	struct nrm_predictor *predictor;
	const uint8_t *records;
	size_t size; /* At most NRM_BATCH_BYTES. */
	uint64_t max_instructions;
	bool has_values; /* Whether any block defined so far takes values. */
	struct nrm_bytes *sections; /* Each with NRM_BATCH_ROOM reserved. */
};

#define NRM_BATCH_BYTES 16384
#define NRM_BATCH_ROOM (NRM_BATCH_BYTES + 128)

typedef struct nrm_consumed nrm_encode_fn(const struct nrm_encoding *batch);

/* All encoders write the same bytes. */
nrm_encode_fn nrm_encode_portable;
/* Those of arch/NAME/ that this processor can run, the fastest at rank 0; NULL past the last. */
nrm_encode_fn *nrm_vector_encoder(unsigned int rank);

/* A chunk's sizes and deltas, which agree with each other and are followed by 8 zero bytes. */
struct nrm_restoring {
	const struct nrm_block_summary *summaries;
	struct nrm_predictor *predictor;
	const uint32_t *blocks;
	size_t block_count, value_count;
	const uint8_t *sizes, *deltas;
	uint64_t *values;
};

/* False when the blocks take another number of values. */
typedef bool nrm_restore_fn(const struct nrm_restoring *job);

nrm_restore_fn nrm_restore_portable;
/* That of arch/NAME/, or NULL. */
nrm_restore_fn *nrm_vector_restorer(void);

/* All that a trace says of its blocks. */
struct nrm_codebook {
	const struct nrm_block_summary *summaries;
	size_t count;
	bool relative_misses; /* Since format 2. */
	nrm_restore_fn *restore;
};

/*
 * `blocks` has room for one id for each flow byte and `values` for one value for each size byte
 * and NRM_LINE_VALUES more. 8 zero bytes follow each section.
 * False when the sections do not agree with each other or with the codebook. The section
 * of misses is left holding plain ids, which name every block that is used.
 */
bool nrm_decode_records(const struct nrm_codebook *book, struct nrm_predictor *predictor,
			const struct nrm_bytes sections[NRM_SECTION_COUNT], uint32_t *blocks,
			uint64_t *values);

#endif
