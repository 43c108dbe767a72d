/* SPDX-License-Identifier: MIT */
/*
 * Learns the call stacks at given positions, on all cores, so that a walk can start at any of them.
 *
 * Each worker reads a piece of the trace and strikes out every call that returns within it. The
 * few branches that are left run through the stacks in order, with the same effect as all of them.
 */
#ifndef LIBNRM_REPLAY_SCOUT_H
#define LIBNRM_REPLAY_SCOUT_H

#include "libnrm/replay/stacks.h"

struct survey {
	struct found_callers found;
	struct stacks *starts;
	size_t count;
};

/*
 * `bounds` are the rising starts of `count` shards, and the end of the last. The survey must not
 * move. Clear it also after a failure.
 */
struct nrm_error *nrm_scout(struct nrm_replay *replay, const struct nrm_selection *selection,
			    const uint64_t *bounds, size_t count, struct survey *ret);
void nrm_survey_clear(struct survey *survey);

#endif
