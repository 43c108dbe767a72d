/* SPDX-License-Identifier: GPL-3.0-or-later */
/* What a slow call did that an ordinary one did not. */
#ifndef POST_ANALYSES_CALL_CONTRAST_H
#define POST_ANALYSES_CALL_CONTRAST_H

#include "post/analyses/results.h"

struct call {
	const struct nrm_task *task;
	uint64_t start, end; /* Positions, which count the instructions of other threads too. */
	uint64_t instructions;
};

/* Whether a call is so much longer than the median of `calls` that a user would want to know. */
static inline bool call_is_outlier(const struct call *call, const struct call *median,
				   uint64_t calls)
{
	return calls >= 20 && call->instructions >= 50000 &&
	       call->instructions / 50 >= median->instructions;
}

/* Reads both calls again, and sets "outlier" to the tables of the slow one's further instructions.
 */
NRM_MUST_CHECK struct nrm_error *call_contrast(struct replay *replay, const struct call *slow,
					       const struct call *median, uint64_t top,
					       json_t *function);
void call_contrast_print(const json_t *function, struct output *out);

#endif
