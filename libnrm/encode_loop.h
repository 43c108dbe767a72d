/* SPDX-License-Identifier: MIT */
/* The encoder's loop, compiled once for each instruction set with that set's two kernels. */
#ifndef LIBNRM_ENCODE_LOOP_H
#define LIBNRM_ENCODE_LOOP_H

#include "libnrm/codec.h"

#define NRM_PREFETCH_BYTES 1024

/* Writes the differences of up to 8 values from their line, and updates it. May write all 8. */
typedef void nrm_subtract_fn(const uint8_t *values, unsigned int count, uint64_t *line,
			     uint64_t *differences);
/* Writes each difference's size and bytes; returns the bytes. May use 8 differences too many, and
 * the rest of NRM_BATCH_ROOM. */
typedef size_t nrm_shorten_fn(uint64_t *differences, size_t count, uint8_t *sizes, uint8_t *deltas);

/* Reads the token once, because the traced program can change it meanwhile. */
NRM_ALWAYS_INLINE uint32_t nrm_record_token(const uint8_t *record)
{
	typedef uint32_t __attribute__((aligned(1), may_alias)) unaligned_token;

	return *(const volatile unaligned_token *)record;
}

NRM_ALWAYS_INLINE bool nrm_record_fits(uint32_t token, struct nrm_block_summary summary,
				       size_t bytes_left, uint64_t instructions_left)
{
	return summary.token == token && (uint64_t)summary.insns - 1 < instructions_left &&
	       NRM_RECORD_BYTES(token) <= bytes_left;
}

NRM_ALWAYS_INLINE uint8_t *nrm_section_end(const struct nrm_encoding *batch,
					   enum nrm_section section)
{
	return batch->sections[section].data + batch->sections[section].size;
}

NRM_ALWAYS_INLINE struct nrm_consumed nrm_encode_loop(const struct nrm_encoding *batch,
						      bool has_values, nrm_subtract_fn *subtract,
						      nrm_shorten_fn *shorten)
{
	uint64_t differences[NRM_BATCH_BYTES / 8 + NRM_LINE_VALUES] __attribute__((aligned(64)));
	const struct nrm_block_summary *summaries = batch->summaries;
	struct nrm_predictor *predictor = batch->predictor;
	const uint8_t *record = batch->records, *end = record + batch->size;
	uint8_t *flow = nrm_section_end(batch, NRM_SECTION_FLOW);
	uint8_t *misses = nrm_section_end(batch, NRM_SECTION_MISSES);
	uint64_t *difference = differences;
	uint64_t left = batch->max_instructions;
	uint32_t previous_id = predictor->previous_id;

	while (end - record >= 4) {
		uint32_t token = nrm_record_token(record);
		uint32_t id = NRM_TOKEN_ID(token), count = NRM_TOKEN_VALUES(token);
		struct nrm_block_summary summary = summaries[id];
		uint32_t tag = id % NRM_FLOW_MISS;
		uint32_t *successor = &predictor->successors[nrm_successor_slot(previous_id, tag)];

		if (__builtin_expect(!nrm_record_fits(token, summary, end - record, left) ||
					     (!has_values && count),
				     0))
			break;
		if (__builtin_expect(*successor != id, 0)) {
			*successor = id;
			nrm_store32(misses, id - previous_id);
			misses += 4;
			tag = NRM_FLOW_MISS;
		}
		*flow++ = tag;
		previous_id = id;
		left -= summary.insns;
		record += 4;
		if (!has_values)
			continue;
		/* Another core has just written the buffer. */
		__builtin_prefetch(record + NRM_PREFETCH_BYTES);
		uint32_t line = summary.line;

		for (; __builtin_expect(count > NRM_LINE_VALUES, 0); count -= NRM_LINE_VALUES) {
			subtract(record, NRM_LINE_VALUES, predictor->history[line], difference);
			record += 8 * NRM_LINE_VALUES;
			difference += NRM_LINE_VALUES;
			line = (line + NRM_LINE_STEP) % NRM_HISTORY_LINES;
		}
		subtract(record, count, predictor->history[line], difference);
		record += 8 * count;
		difference += count;
	}
	predictor->previous_id = previous_id;
	batch->sections[NRM_SECTION_FLOW].size = flow - batch->sections[NRM_SECTION_FLOW].data;
	batch->sections[NRM_SECTION_MISSES].size =
		misses - batch->sections[NRM_SECTION_MISSES].data;
	batch->sections[NRM_SECTION_DELTAS].size += shorten(
		differences, difference - differences, nrm_section_end(batch, NRM_SECTION_SIZES),
		nrm_section_end(batch, NRM_SECTION_DELTAS));
	batch->sections[NRM_SECTION_SIZES].size += difference - differences;
	return (struct nrm_consumed){ record - batch->records, batch->max_instructions - left };
}

#endif
