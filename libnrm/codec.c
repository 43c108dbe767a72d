// SPDX-License-Identifier: MIT
#include "libnrm/codec.h"

#include <sys/mman.h>

#include "libnrm/decode_loop.h"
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

struct nrm_consumed nrm_encode_portable(const struct nrm_encoding *batch)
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

NRM_ALWAYS_INLINE size_t expand(const uint8_t *sizes, const uint8_t *deltas, uint64_t *differences)
{
	static const uint64_t masks[] = {
		0,	    0xff,	  0xffff,	  0xffffff,
		0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff,
		UINT64_MAX
	};
	size_t used = 0;

	for (unsigned int i = 0; i < 4; i++) {
		differences[i] = nrm_unzigzag(nrm_load64(deltas + used) & masks[sizes[i]]);
		used += sizes[i];
	}
	return used;
}

NRM_ALWAYS_INLINE void add(const uint64_t *differences, unsigned int count, uint64_t *line,
			   uint64_t *values)
{
	for (unsigned int i = 0; i < count; i++)
		values[i] = line[i] += differences[i];
}

bool nrm_restore_portable(const struct nrm_restoring *job)
{
	return nrm_restore_loop(job, expand, add);
}

/* Eight at a time: adding 0x77 carries into the top bit of a size over 8. */
static bool sizes_add_up(const struct nrm_bytes *sizes, size_t expected)
{
	uint64_t too_large = 0, total = 0;

	for (size_t i = 0; i < sizes->size; i += 8) {
		uint64_t eight = nrm_load64(sizes->data + i);

		too_large |= eight | (eight + NRM_EACH_BYTE(0x77));
		total += eight * NRM_EACH_BYTE(1) >> 56;
	}
	return !(too_large & NRM_EACH_BYTE(0x80)) && total == expected;
}

bool nrm_decode_records(const struct nrm_codebook *book, struct nrm_predictor *predictor,
			const struct nrm_bytes sections[NRM_SECTION_COUNT], uint32_t *blocks,
			uint64_t *values)
{
	const struct nrm_bytes *sizes = &sections[NRM_SECTION_SIZES];
	const struct nrm_bytes *deltas = &sections[NRM_SECTION_DELTAS];

	return decode_flow(book, predictor, sections, blocks) &&
	       sizes_add_up(sizes, deltas->size) &&
	       book->restore(&(struct nrm_restoring){ book->summaries, predictor, blocks,
						      sections[NRM_SECTION_FLOW].size, sizes->size,
						      sizes->data, deltas->data, values });
}
