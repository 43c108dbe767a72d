/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The costs of all analyses at each address of each function, for reports on a profile. */
#ifndef POST_ANALYSES_SPOT_COSTS_H
#define POST_ANALYSES_SPOT_COSTS_H

#include "post/analyses/options.h"
#include "post/profile/tally.h"

#define SPOT_MAX_EVENTS 24

struct spot_costs {
	unsigned int count;
	const char *events[SPOT_MAX_EVENTS]; /* Such as "D1mr". */
	bool is_loss[SPOT_MAX_EVENTS]; /* Not a mere count of accesses or branches. */
	uint64_t totals[SPOT_MAX_EVENTS];
	struct tally spots;
};

/* Starts the analyses that the command line names beside such a report; *ret is NULL for none. */
NRM_MUST_CHECK struct nrm_error *spot_costs_prepare(struct replay *replay, struct study **ret);
/* After the pass. `study` may be NULL. */
void spot_costs_init(struct spot_costs *costs, const struct study *study);
void spot_costs_clear(struct spot_costs *costs);
/* A value for each event, or NULL. The address is the module's own. */
const uint64_t *spot_costs_at(const struct spot_costs *costs, const struct nrm_function *function,
			      uint64_t address);
/* Such as "; D1mr 1200 ; LLm 30 ". */
void spot_costs_append_text(const struct spot_costs *costs, const struct nrm_function *function,
			    uint64_t address, GString *text);

#endif
