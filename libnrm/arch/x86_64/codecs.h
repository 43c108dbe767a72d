/* SPDX-License-Identifier: MIT */
#ifndef LIBNRM_ARCH_X86_64_CODECS_H
#define LIBNRM_ARCH_X86_64_CODECS_H

#include "libnrm/codec.h"

nrm_encode_fn nrm_encode_avx2, nrm_encode_avx512;
nrm_restore_fn nrm_restore_avx2;

#endif
