/* SPDX-License-Identifier: GPL-3.0-or-later */
/* How the two kinds of trace fill a profile. */
#ifndef POST_PROFILE_GATHER_H
#define POST_PROFILE_GATHER_H

#include "post/profile/profile.h"

/* What a frame becomes under focus and charge. */
struct placement {
	uint32_t node; /* In the profile's tree; 0 outside the focus. */
	uint16_t depth;
	bool charged; /* It has no node of its own, and shares its caller's. */
};

/* The outermost frame's caller is all zero. */
struct placement profile_place(struct profile *profile, struct placement caller,
			       const struct nrm_function *function);

/* The innermost frame of a sample, and its place; a sample without a stack has frame 0. */
struct placed_frame {
	struct placement placement;
	bool known;
	uint32_t caller; /* The frame that gave the node's parent its address, or 0. */
	uint32_t owner; /* The frame that has the node: itself, unless it is charged. */
	uint64_t address; /* The owner's, in its module. */
	uint64_t weight;
	uint64_t samples;
};

/* `frames` is a table of struct placed_frame. The result is valid until the next call. */
struct placed_frame *profile_place_frame(struct profile *profile, GArray *frames, uint32_t id);

struct nrm_error *gather_samples(struct profile *profile);
struct nrm_error *gather_instructions(struct profile *profile);

#endif
