/* SPDX-License-Identifier: MIT */
#ifndef LIBNRM_READ_CURSOR_H
#define LIBNRM_READ_CURSOR_H

#include <nrm.h>

/* The positions that a selection covers, given the instructions of its tasks. */
void nrm_selection_bounds(const struct nrm_selection *selection, uint64_t total, uint64_t *first,
			  uint64_t *end);

#endif
