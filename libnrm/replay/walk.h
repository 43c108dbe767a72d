/* SPDX-License-Identifier: MIT */
#ifndef LIBNRM_REPLAY_WALK_H
#define LIBNRM_REPLAY_WALK_H

#include "libnrm/replay/stacks.h"

/* Starts a walk with a copy of a scout's stacks, or with NULL for none. */
struct nrm_error *nrm_walk_start(struct nrm_walk *walk, const struct nrm_selection *selection,
				 const struct stacks *stacks);

#endif
