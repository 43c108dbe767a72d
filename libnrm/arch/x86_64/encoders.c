// SPDX-License-Identifier: MIT
#include "libnrm/arch/x86_64/encoders.h"

nrm_encode_fn *nrm_vector_encoder(unsigned int rank)
{
	/* Every processor with VBMI2 has the other extensions that either encoder uses. */
	if (__builtin_cpu_supports("avx512vbmi2") && !rank--)
		return nrm_encode_avx512;
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && !rank
		       ? nrm_encode_avx2
		       : NULL;
}
