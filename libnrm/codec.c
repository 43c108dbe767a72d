// SPDX-License-Identifier: MIT
#include "libnrm/codec.h"

#include <sys/mman.h>

#include "libnrm/encode_loop.h"

struct nrm_predictor *nrm_predictor_new(void)
{
	void *pages = mmap(NULL, sizeof(struct nrm_predictor), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return pages == MAP_FAILED ? NULL : pages;
}

void nrm_predictor_free(struct nrm_predictor *predictor)
{
	if (predictor)
		munmap(predictor, sizeof(*predictor));
}

NRM_ALWAYS_INLINE void subtract(const uint8_t *values, unsigned int count, uint64_t *line,
				uint64_t *differences)
{
	for (unsigned int i = 0; i < count; i++) {
		uint64_t value;

		memcpy(&value, values + 8 * i, sizeof(value));
		differences[i] = value - line[i];
		line[i] = value;
	}
}

NRM_ALWAYS_INLINE size_t shorten(uint64_t *differences, size_t count, uint8_t *sizes,
				 uint8_t *deltas)
{
	size_t used = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t delta = nrm_zigzag(differences[i]);
		unsigned int size = nrm_delta_size(delta);

		nrm_store64(deltas + used, delta);
		sizes[i] = size;
		used += size;
	}
	return used;
}

struct nrm_consumed nrm_encode_portable(const struct nrm_batch *batch)
{
	if (batch->has_values)
		return nrm_encode_loop(batch, true, subtract, shorten);
	return nrm_encode_loop(batch, false, subtract, shorten);
}

static bool decode_flow(const struct nrm_codebook *book, struct nrm_predictor *predictor,
			const struct nrm_bytes sections[NRM_SECTION_COUNT], uint32_t *blocks)
{
	const struct nrm_bytes flow = sections[NRM_SECTION_FLOW];
	const struct nrm_bytes misses = sections[NRM_SECTION_MISSES];
	size_t missed = 0;
	uint32_t id = 0;

	for (size_t i = 0; i < flow.size; i++) {
		uint32_t previous_id = id;

		if (__builtin_expect(flow.data[i] < NRM_FLOW_MISS, 1)) {
			id = predictor->successors[nrm_successor_slot(previous_id, flow.data[i])];
		} else {
			if (misses.size - missed < sizeof(id))
				return false;
			id = nrm_load32(misses.data + missed) + (book->relative_misses ? id : 0);
			if (id >= book->count)
				return false;
			nrm_store32(misses.data + missed, id);
			missed += sizeof(id);
			predictor->successors[nrm_successor_slot(previous_id, id % NRM_FLOW_MISS)] =
				id;
		}
		if (!id)
			return false;
		blocks[i] = id;
	}
	return missed == misses.size;
}

static bool expand_deltas(const struct nrm_bytes sections[NRM_SECTION_COUNT], uint64_t *values)
{
	static const uint64_t masks[] = {
		0,	    0xff,	  0xffff,	  0xffffff,
		0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff,
		UINT64_MAX
	};
	const struct nrm_bytes sizes = sections[NRM_SECTION_SIZES];
	const struct nrm_bytes deltas = sections[NRM_SECTION_DELTAS];
	size_t used = 0;

	for (size_t i = 0; i < sizes.size; i++) {
		unsigned int size = sizes.data[i];

		if (size > 8 || used > deltas.size)
			return false;
		values[i] = nrm_unzigzag(nrm_load64(deltas.data + used) & masks[size]);
		used += size;
	}
	return used == deltas.size;
}

bool nrm_decode_records(const struct nrm_codebook *book, struct nrm_predictor *predictor,
			const struct nrm_bytes sections[NRM_SECTION_COUNT], uint32_t *blocks,
			uint64_t *values)
{
	const struct nrm_block_summary *summaries = book->summaries;
	size_t left = sections[NRM_SECTION_SIZES].size;

	if (!decode_flow(book, predictor, sections, blocks) || !expand_deltas(sections, values))
		return false;
	for (size_t i = 0, block_count = sections[NRM_SECTION_FLOW].size; i < block_count; i++) {
		struct nrm_block_summary summary = summaries[blocks[i]];
		unsigned int count = NRM_TOKEN_VALUES(summary.token);

		if (count > left)
			return false;
		left -= count;
		for (uint32_t line = summary.line; count;
		     line = (line + NRM_LINE_STEP) % NRM_HISTORY_LINES) {
			unsigned int here = count < NRM_LINE_VALUES ? count : NRM_LINE_VALUES;

			for (unsigned int slot = 0; slot < here; slot++)
				values[slot] = predictor->history[line][slot] += values[slot];
			values += here;
			count -= here;
		}
	}
	return !left;
}
