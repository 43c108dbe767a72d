/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The samples of a profile again, in time order. */
#ifndef POST_PROFILE_SAMPLE_WALK_H
#define POST_PROFILE_SAMPLE_WALK_H

#include "post/profile/profile.h"

/* Gets each event that the filter keeps. `node` is a sample's place in the profile's tree. */
typedef void profile_event_fn(void *context, const struct nrm_event *event, uint32_t node);

NRM_MUST_CHECK struct nrm_error *profile_each_event(struct profile *profile,
						    profile_event_fn *visit, void *context);

#endif
