/* SPDX-License-Identifier: GPL-3.0-or-later */
/* How the two kinds of trace fill a profile. */
#ifndef POST_PROFILE_WEIGH_H
#define POST_PROFILE_WEIGH_H

#include "post/profile/profile.h"

/* What a frame becomes under focus and charge. */
enum role {
	ROLE_HIDDEN = 1, /* Outside the focus. */
	ROLE_OWN,
	ROLE_CHARGED, /* It has no node of its own, and shares its caller's. */
};

struct placement {
	uint32_t node; /* In the profile's tree; 0 when hidden. */
	uint16_t depth;
	uint16_t role;
};

/* An outermost frame's caller is hidden. A folded inlined call has the role of what holds it. */
enum role profile_role(const struct profile *profile, enum role caller,
		       const struct nrm_function *function);
/* An outermost frame's caller is all zero. */
struct placement profile_place(struct profile *profile, struct placement caller,
			       const struct nrm_function *function);

/* Each adds its analysis to the replay's next pass. */
void weigh_samples(struct profile *profile);
void weigh_instructions(struct profile *profile);
/* During the pass: adds to the weight of one of the replay's nodes. False when that is hidden. */
bool weigh_correct(struct profile *profile, uint32_t node, int64_t weight);
/* After the pass. */
void weigh_instructions_finish(struct profile *profile);

#endif
