// SPDX-License-Identifier: MIT
#include "libnrm/codec.h"

/* arm64 uses the portable coders. */
nrm_encode_fn *nrm_vector_encoder(unsigned int rank)
{
	(void)rank;
	return NULL;
}

nrm_restore_fn *nrm_vector_restorer(void)
{
	return NULL;
}
