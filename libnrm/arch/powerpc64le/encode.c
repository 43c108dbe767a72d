// SPDX-License-Identifier: MIT
#include "libnrm/codec.h"

/* POWER uses the portable encoder. */
nrm_encode_fn *nrm_vector_encoder(unsigned int rank)
{
	(void)rank;
	return NULL;
}

nrm_restore_fn *nrm_vector_restorer(void)
{
	return NULL;
}
