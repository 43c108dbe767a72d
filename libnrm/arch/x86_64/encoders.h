/* SPDX-License-Identifier: MIT */
#ifndef LIBNRM_ARCH_X86_64_ENCODERS_H
#define LIBNRM_ARCH_X86_64_ENCODERS_H

#include "libnrm/codec.h"

nrm_encode_fn nrm_encode_avx2, nrm_encode_avx512;

#endif
