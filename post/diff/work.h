/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * Turns a profile's instructions into work, which two runs can be compared by: a string instruction
 * counts by the bytes that it moves, and a loop that only waits for another thread does not count.
 */
#ifndef POST_DIFF_WORK_H
#define POST_DIFF_WORK_H

#include "post/profile/profile.h"

/* About what a loop of vector instructions moves with each. */
#define WORK_BYTES_PER_INSTRUCTION 16

struct work {
	uint64_t strings; /* Added. */
	uint64_t waiting; /* Left out. */
	struct profile *profile;
};

/* Joins the pass that the profile has been prepared for. */
void work_prepare(struct work *work, struct profile *profile);

#endif
