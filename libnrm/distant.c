// SPDX-License-Identifier: MIT
#include "libnrm/distant.h"

#define ANCHORS 32
#define NEAR (1ULL << 23) /* What three bytes reach, either way. */
/* A folded size is FOLDED + 4 * anchor + the bytes of the difference. */
#define FOLDED 16
#define SLACK 64

struct recoder {
	uint64_t anchors[ANCHORS];
	unsigned int added;
	uint8_t hints[256]; /* By a hash of a delta: the anchor that was near it. */
	const uint8_t *in;
	uint8_t *out;
};

static bool is_distant(unsigned int size)
{
	return size - 4 < 3;
}

static uint64_t take(struct recoder *recoder, unsigned int size)
{
	uint64_t bits = nrm_load64(recoder->in);

	recoder->in += size;
	return size < 8 ? bits & ((1ULL << 8 * size) - 1) : bits;
}

/* Returns the bytes that it takes. */
static unsigned int put(struct recoder *recoder, uint64_t bits)
{
	unsigned int size = nrm_delta_size(bits);

	nrm_store64(recoder->out, bits);
	recoder->out += size;
	return size;
}

static bool is_near(const struct recoder *recoder, unsigned int anchor, uint64_t delta)
{
	return delta - recoder->anchors[anchor] + NEAR < 2 * NEAR;
}

static uint8_t fold_one(struct recoder *recoder, unsigned int size)
{
	uint64_t bits = take(recoder, size), delta = nrm_unzigzag(bits);

	if (!is_distant(size)) {
		nrm_store64(recoder->out, bits);
		recoder->out += size;
		return size;
	}
	uint8_t *hint = &recoder->hints[(delta / NEAR * 0x9e3779b97f4a7c15ULL) >> 56];
	unsigned int anchor = *hint;

	if (!is_near(recoder, anchor, delta))
		for (anchor = 0; anchor < ANCHORS && !is_near(recoder, anchor, delta);)
			anchor++;
	if (anchor == ANCHORS) {
		recoder->anchors[recoder->added++ % ANCHORS] = delta;
		return put(recoder, bits);
	}
	*hint = anchor;
	return FOLDED + 4 * anchor + put(recoder, nrm_zigzag(delta - recoder->anchors[anchor]));
}

static uint8_t unfold_one(struct recoder *recoder, unsigned int size)
{
	if (size < FOLDED) {
		uint64_t bits = take(recoder, size);

		if (is_distant(size))
			recoder->anchors[recoder->added++ % ANCHORS] = nrm_unzigzag(bits);
		return put(recoder, bits);
	}
	return put(recoder, nrm_zigzag(recoder->anchors[(size - FOLDED) / 4 % ANCHORS] +
				       nrm_unzigzag(take(recoder, size % 4))));
}

/* Copies the deltas of the next sizes under 4, of at most eight; returns how many they are. */
static inline unsigned int copy_short(struct recoder *recoder, const uint8_t *sizes)
{
	uint64_t eight = nrm_load64(sizes), others = eight & NRM_EACH_BYTE(0xfc);
	unsigned int count = others ? __builtin_ctzll(others) / 8 : 8;
	size_t bytes =
		(others ? eight & ((1ULL << 8 * count) - 1) : eight) * NRM_EACH_BYTE(1) >> 56;

	memcpy(recoder->out, recoder->in, 24);
	recoder->in += bytes;
	recoder->out += bytes;
	return count;
}

static inline __attribute__((always_inline)) bool
recode(struct nrm_bytes sections[NRM_SECTION_COUNT], struct nrm_bytes *spare, size_t room,
       uint8_t (*recode_one)(struct recoder *, unsigned int))
{
	struct nrm_bytes *sizes = &sections[NRM_SECTION_SIZES];
	struct nrm_bytes *deltas = &sections[NRM_SECTION_DELTAS];

	spare->size = 0;
	if (!nrm_bytes_reserve(sizes, SLACK) || !nrm_bytes_reserve(deltas, SLACK) ||
	    !nrm_bytes_reserve(spare, room + SLACK))
		return false;
	struct recoder recoder = { .in = deltas->data, .out = spare->data };
	const uint8_t *in_end = deltas->data + deltas->size;
	uint8_t *size = sizes->data, *end = size + sizes->size;

	memset(end, 0, 8);
	while (size < end && recoder.in <= in_end) {
		unsigned int count = copy_short(&recoder, size);

		size += count;
		if (count < 8) {
			*size = recode_one(&recoder, *size);
			size++;
		}
	}
	if (size < end || recoder.in != in_end)
		return false;
	memset(recoder.out, 0, 8);
	spare->size = recoder.out - spare->data;
	nrm_bytes_swap(deltas, spare);
	return true;
}

bool nrm_distant_fold(struct nrm_bytes sections[NRM_SECTION_COUNT], struct nrm_bytes *spare)
{
	return recode(sections, spare, sections[NRM_SECTION_DELTAS].size, fold_one);
}

bool nrm_distant_unfold(struct nrm_bytes sections[NRM_SECTION_COUNT], struct nrm_bytes *spare)
{
	return sections[NRM_SECTION_SIZES].size <= NRM_MAX_CHUNK_VALUES &&
	       recode(sections, spare, 8 * sections[NRM_SECTION_SIZES].size, unfold_one);
}
