// SPDX-License-Identifier: MIT
/* The record encoder with AVX-512: eight values at a time, with no branch on their number. */
#include <immintrin.h>

#include "libnrm/arch/x86_64/codecs.h"
#include "libnrm/encode_loop.h"

#define AVX512 __attribute__((target("avx512f,avx512bw,avx512cd,avx512dq,avx512vbmi2,bmi2,popcnt")))

AVX512 NRM_ALWAYS_INLINE void subtract(const uint8_t *values, unsigned int count, uint64_t *line,
				       uint64_t *differences)
{
	__m512i before = _mm512_load_si512(line);
	__m512i now = _mm512_mask_loadu_epi64(before, _bzhi_u32(0xff, count), values);

	_mm512_store_si512(line, now);
	_mm512_storeu_si512(differences, _mm512_sub_epi64(now, before));
}

AVX512 NRM_ALWAYS_INLINE size_t shorten(uint64_t *differences, size_t count, uint8_t *sizes,
					uint8_t *deltas)
{
	const __m512i ones = _mm512_set1_epi64(-1);
	size_t used = 0;

	for (size_t i = 0; i < count; i += 8) {
		__mmask8 live = count - i < 8 ? _bzhi_u32(0xff, count - i) : 0xff;
		__m512i plain = _mm512_maskz_load_epi64(live, differences + i);
		__m512i delta =
			_mm512_xor_si512(_mm512_slli_epi64(plain, 1), _mm512_srai_epi64(plain, 63));
		__m512i zeros = _mm512_lzcnt_epi64(delta);
		__m512i size = _mm512_srli_epi64(_mm512_sub_epi64(_mm512_set1_epi64(71), zeros), 3);
		__m512i significant = _mm512_srlv_epi64(ones, zeros);
		__mmask64 kept = _mm512_test_epi8_mask(significant, significant);

		_mm_storel_epi64((__m128i *)(sizes + i), _mm512_cvtepi64_epi8(size));
		/* The form that compresses straight to memory is very slow on Zen 4. */
		_mm512_storeu_si512(deltas + used, _mm512_mask_compress_epi8(delta, kept, delta));
		used += __builtin_popcountll(kept);
	}
	return used;
}

AVX512 struct nrm_consumed nrm_encode_avx512(const struct nrm_encoding *batch)
{
	if (batch->has_values)
		return nrm_encode_loop(batch, true, subtract, shorten);
	return nrm_encode_portable(batch);
}
