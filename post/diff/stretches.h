/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * A stretch runs from where two cursors stand to the nearer end of their blocks; two traces of one
 * run may be cut into different blocks. One that was equal is equal again whenever each of its
 * addresses differs by as much as it did then, so most instructions need not be looked at.
 */
#ifndef POST_DIFF_STRETCHES_H
#define POST_DIFF_STRETCHES_H

#include "post/diff/layouts.h"

struct stretches;

/* Where a cursor stood when a stretch began. */
struct stretch_start {
	const struct nrm_code *block;
	const uint64_t *values;
	uint64_t shift;
	uint32_t index;
};

/* Borrows the layouts, and moves their cursors. */
struct stretches *stretches_new(struct layouts *layouts, bool with_data);
void stretches_free(struct stretches *stretches);

/* Call it when the cursors have just passed a stretch in which all was equal. */
void stretches_remember(struct stretches *stretches, const struct stretch_start starts[2]);
/* Passes the stretches that are known to be equal. Returns their last instruction, or NULL. */
const struct nrm_site *stretches_pass(struct stretches *stretches);

#endif
