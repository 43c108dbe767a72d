// SPDX-License-Identifier: MIT
#include "libnrm/arch/x86_64/codecs.h"

static bool has_avx2(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

nrm_encode_fn *nrm_vector_encoder(unsigned int rank)
{
	/* Every processor with VBMI2 has the other extensions that this encoder uses. */
	if (__builtin_cpu_supports("avx512vbmi2") && !rank--)
		return nrm_encode_avx512;
	return has_avx2() && !rank ? nrm_encode_avx2 : NULL;
}

nrm_restore_fn *nrm_vector_restorer(void)
{
	return has_avx2() ? nrm_restore_avx2 : NULL;
}
