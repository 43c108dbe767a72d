/* SPDX-License-Identifier: GPL-3.0-or-later */
#ifndef POST_CODE_SELECTION_H
#define POST_CODE_SELECTION_H

#include "post/code/replay.h"

/* In positions, which count the instructions of the selected threads. */
struct selection_range {
	uint64_t first, count;
};

/* Turns -last into a skip. */
void selection_place_last(struct replay *replay);
struct selection_range selection_range(const struct replay *replay);
/* Refuses a range of instructions that is empty, before any output is touched. */
NRM_MUST_CHECK struct nrm_error *selection_check(const struct replay *replay);

#endif
