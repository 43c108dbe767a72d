// SPDX-License-Identifier: MIT
/* The record encoder with AVX2: four values at a time, with no branch on their number or size. */
#include <immintrin.h>

#include "libnrm/arch/x86_64/encoders.h"
#include "libnrm/encode_loop.h"

#define AVX2 __attribute__((target("avx2,bmi2,popcnt")))

/* Eight words from `8 - count` on are all ones in the first `count`. */
static const int64_t lane_masks[2 * NRM_LINE_VALUES] = { -1, -1, -1, -1, -1, -1, -1, -1 };

/* By the size of the first of two values: the shuffle that puts the second right behind it. */
#define SECOND 8, 9, 10, 11, 12, 13, 14, 15
static const uint8_t joins[9][16] __attribute__((aligned(16))) = {
	{ SECOND },
	{ 0, SECOND },
	{ 0, 1, SECOND },
	{ 0, 1, 2, SECOND },
	{ 0, 1, 2, 3, SECOND },
	{ 0, 1, 2, 3, 4, SECOND },
	{ 0, 1, 2, 3, 4, 5, SECOND },
	{ 0, 1, 2, 3, 4, 5, 6, SECOND },
	{ 0, 1, 2, 3, 4, 5, 6, 7, SECOND },
};

AVX2 NRM_ALWAYS_INLINE void subtract(const uint8_t *values, unsigned int count, uint64_t *line,
				     uint64_t *differences)
{
	for (unsigned int at = 0; at < NRM_LINE_VALUES; at += 4) {
		__m256i live =
			_mm256_loadu_si256((const void *)&lane_masks[NRM_LINE_VALUES - count + at]);
		__m256i now = _mm256_maskload_epi64((const void *)(values + 8 * at), live);
		__m256i before = _mm256_load_si256((const void *)(line + at));

		_mm256_store_si256((void *)(line + at), _mm256_blendv_epi8(before, now, live));
		_mm256_storeu_si256((void *)(differences + at), _mm256_sub_epi64(now, before));
	}
}

AVX2 NRM_ALWAYS_INLINE size_t put_pair(uint8_t *to, __m128i pair, uint32_t sizes)
{
	__m128i join = _mm_load_si128((const void *)joins[sizes & 0xff]);

	_mm_storeu_si128((void *)to, _mm_shuffle_epi8(pair, join));
	return (sizes & 0xff) + (sizes >> 8 & 0xff);
}

AVX2 NRM_ALWAYS_INLINE size_t shorten(uint64_t *differences, size_t count, uint8_t *sizes,
				      uint8_t *deltas)
{
	const __m256i zero = _mm256_setzero_si256();
	size_t used = 0;

	_mm256_storeu_si256((void *)(differences + count), zero);
	for (size_t i = 0; i < count; i += 4) {
		__m256i plain = _mm256_load_si256((const void *)(differences + i));
		__m256i delta = _mm256_xor_si256(_mm256_add_epi64(plain, plain),
						 _mm256_cmpgt_epi64(zero, plain));
		/* A byte for each value, with a bit for each of its bytes up to the last not zero.
		 */
		uint32_t kept = ~(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(delta, zero));

		kept |= kept >> 1 & 0x7f7f7f7f;
		kept |= kept >> 2 & 0x3f3f3f3f;
		kept |= kept >> 4 & 0x0f0f0f0f;
		uint32_t four = kept - (kept >> 1 & 0x55555555);

		four = (four & 0x33333333) + (four >> 2 & 0x33333333);
		four = (four + (four >> 4)) & 0x0f0f0f0f;
		memcpy(sizes + i, &four, sizeof(four));
		used += put_pair(deltas + used, _mm256_castsi256_si128(delta), four);
		used += put_pair(deltas + used, _mm256_extracti128_si256(delta, 1), four >> 16);
	}
	return used;
}

AVX2 struct nrm_consumed nrm_encode_avx2(const struct nrm_batch *batch)
{
	if (batch->has_values)
		return nrm_encode_loop(batch, true, subtract, shorten);
	return nrm_encode_portable(batch);
}
