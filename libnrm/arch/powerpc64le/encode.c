// SPDX-License-Identifier: MIT
#include "libnrm/codec.h"

/* POWER uses the portable encoder. */
nrm_encode_fn *nrm_vector_encoder(void)
{
	return NULL;
}
