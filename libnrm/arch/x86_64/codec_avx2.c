// SPDX-License-Identifier: MIT
/* The codec of values with AVX2: four values at a time, with no branch on their number or size. */
#include <immintrin.h>

#include "libnrm/arch/x86_64/codecs.h"
#include "libnrm/decode_loop.h"
#include "libnrm/encode_loop.h"

#define AVX2 __attribute__((target("avx2,bmi2,prfchw")))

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

AVX2 NRM_ALWAYS_INLINE __m256i live_lanes(size_t count, size_t at)
{
	return _mm256_loadu_si256((const void *)(lane_masks + NRM_LINE_VALUES + at - count));
}

AVX2 NRM_ALWAYS_INLINE void subtract(const uint8_t *values, unsigned int count, uint64_t *line,
				     uint64_t *differences)
{
	for (unsigned int at = 0; at < NRM_LINE_VALUES; at += 4) {
		__m256i live = live_lanes(count, at);
		__m256i now = _mm256_maskload_epi64((const void *)(values + 8 * at), live);
		__m256i before = _mm256_load_si256((const void *)(line + at));

		_mm256_store_si256((void *)(line + at), _mm256_blendv_epi8(before, now, live));
		_mm256_storeu_si256((void *)(differences + at), _mm256_sub_epi64(now, before));
	}
}

/* Leaves each difference in zigzag form, and in `sizes` a bit for each of its bytes that is 0. */
AVX2 NRM_ALWAYS_INLINE void find_zeros(uint64_t *differences, size_t count, uint8_t *sizes)
{
	const __m256i zero = _mm256_setzero_si256();

#pragma GCC unroll 2
	for (size_t i = 0; i < count; i += 4) {
		__m256i plain = _mm256_load_si256((const void *)(differences + i));
		__m256i delta = _mm256_xor_si256(_mm256_add_epi64(plain, plain),
						 _mm256_cmpgt_epi64(zero, plain));
		uint32_t zeros = _mm256_movemask_epi8(_mm256_cmpeq_epi8(delta, zero));

		_mm256_store_si256((void *)(differences + i), delta);
		memcpy(sizes + i, &zeros, sizeof(zeros));
	}
}

/* Looks up each half of those bits; the upper half wins unless its bytes are all 0. */
AVX2 NRM_ALWAYS_INLINE void zeros_to_sizes(uint8_t *sizes, size_t count)
{
	const __m256i of_low = _mm256_broadcastsi128_si256(
		_mm_setr_epi8(4, 4, 4, 4, 4, 4, 4, 4, 3, 3, 3, 3, 2, 2, 1, 0));
	const __m256i of_high = _mm256_broadcastsi128_si256(
		_mm_setr_epi8(8, 8, 8, 8, 8, 8, 8, 8, 7, 7, 7, 7, 6, 6, 5, 0));
	const __m256i half = _mm256_set1_epi8(0xf);

	for (size_t i = 0; i < count; i += 32) {
		__m256i zeros = _mm256_loadu_si256((const void *)(sizes + i));
		__m256i low = _mm256_shuffle_epi8(of_low, zeros & half);
		__m256i high = _mm256_shuffle_epi8(of_high, _mm256_srli_epi16(zeros, 4) & half);

		_mm256_storeu_si256((void *)(sizes + i), _mm256_max_epu8(low, high));
	}
}

AVX2 NRM_ALWAYS_INLINE uint8_t *put_pair(uint8_t *to, const uint64_t *pair, const uint8_t *sizes)
{
	size_t first = sizes[0], second = sizes[1];

	_mm_storeu_si128((void *)to, _mm_shuffle_epi8(_mm_load_si128((const void *)pair),
						      _mm_load_si128((const void *)joins[first])));
	return to + (first + second);
}

AVX2 NRM_ALWAYS_INLINE size_t shorten(uint64_t *differences, size_t count, uint8_t *sizes,
				      uint8_t *deltas)
{
	uint8_t *to = deltas;

	_mm256_storeu_si256((void *)(differences + count), _mm256_setzero_si256());
	find_zeros(differences, count, sizes);
	zeros_to_sizes(sizes, count);
	for (size_t i = 0; i < count; i += 4) {
		/* Another core has last had these buffers, to compress them. */
		__builtin_prefetch(to + NRM_PREFETCH_BYTES, 1);
		__builtin_prefetch(sizes + i + count, 1);
		to = put_pair(to, differences + i, sizes + i);
		to = put_pair(to, differences + i + 2, sizes + i + 2);
	}
	return to - deltas;
}

AVX2 struct nrm_consumed nrm_encode_avx2(const struct nrm_encoding *batch)
{
	if (batch->has_values)
		return nrm_encode_loop(batch, true, subtract, shorten);
	return nrm_encode_portable(batch);
}

AVX2 NRM_ALWAYS_INLINE size_t expand(const uint8_t *sizes, const uint8_t *deltas,
				     uint64_t *differences)
{
	const __m256i one = _mm256_set1_epi64x(1);
	size_t second = sizes[0], third = second + sizes[1], fourth = third + sizes[2];
	__m256i words = _mm256_setr_epi64x(
		(long long)nrm_load64(deltas), (long long)nrm_load64(deltas + second),
		(long long)nrm_load64(deltas + third), (long long)nrm_load64(deltas + fourth));
	__m256i bits = _mm256_cvtepu8_epi64(_mm_cvtsi32_si128((int)nrm_load32(sizes))) << 3;
	__m256i delta = words & _mm256_sub_epi64(_mm256_sllv_epi64(one, bits), one);

	_mm256_storeu_si256((void *)differences, _mm256_srli_epi64(delta, 1) ^ -(delta & one));
	return fourth + sizes[3];
}

AVX2 NRM_ALWAYS_INLINE void add(const uint64_t *differences, unsigned int count, uint64_t *line,
				uint64_t *values)
{
	for (unsigned int at = 0; at < NRM_LINE_VALUES; at += 4) {
		__m256i difference = _mm256_loadu_si256((const void *)(differences + at)) &
				     live_lanes(count, at);
		__m256i sum =
			_mm256_add_epi64(_mm256_load_si256((const void *)(line + at)), difference);

		_mm256_store_si256((void *)(line + at), sum);
		_mm256_storeu_si256((void *)(values + at), sum);
	}
}

AVX2 bool nrm_restore_avx2(const struct nrm_restoring *job)
{
	return nrm_restore_loop(job, expand, add);
}
