/* SPDX-License-Identifier: MIT */
#ifndef LIBNRM_OPERANDS_H
#define LIBNRM_OPERANDS_H

#include <nrm.h>

/* Whether it keeps the format's limits, and its operands use only values that it has. */
bool nrm_block_valid(const struct nrm_block *block);

#endif
