/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The caches and TLBs of the modelled machine. */
#ifndef POST_ANALYSES_SHAPES_H
#define POST_ANALYSES_SHAPES_H

#include "post/analyses/models/lru.h"
#include "post/code/replay.h"

/* Each thread has its own of all but the last. */
enum shape_id {
	SHAPE_I1,
	SHAPE_D1,
	SHAPE_ITLB,
	SHAPE_DTLB,
	SHAPE_LL,
	SHAPE_COUNT,
};

/* Code moves by multiples of this. No cache line is longer, and no page shorter. */
#define SMALLEST_PAGE 4096

struct shapes {
	struct lru_shape of[SHAPE_COUNT];
	const char *origins[SHAPE_COUNT]; /* "given", "recording machine" or "default" */
};

extern const char *const shape_names[SHAPE_COUNT];

static inline bool shape_is_tlb(enum shape_id id)
{
	return id == SHAPE_ITLB || id == SHAPE_DTLB;
}

/* Each is the one that was typed, or else the recording machine's, or else a common one. */
NRM_MUST_CHECK struct nrm_error *shapes_choose(const struct replay *replay,
					       const char *const typed[SHAPE_COUNT],
					       struct shapes *ret);

#endif
