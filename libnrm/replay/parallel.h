/* SPDX-License-Identifier: MIT */
/* Does numbered pieces of work on all cores, and hands in their results in order. */
#ifndef LIBNRM_REPLAY_PARALLEL_H
#define LIBNRM_REPLAY_PARALLEL_H

#include "libnrm/replay/replay.h"

struct parallel_work {
	void *context;
	size_t count;
	/* The first piece may be long, and the others do not wait for it to be handed in. */
	bool first_is_apart;
	/* `state` is the worker's own, and starts as NULL. */
	struct nrm_error *(*work)(void *context, void **state, size_t piece);
	/* After work(), on its thread, even if it failed. Never two at once. */
	void (*hand_in)(void *context, void *state, size_t piece);
	void (*free_state)(void *state);
};

/* Returns the first failure, after which no further piece begins. */
struct nrm_error *nrm_work_in_parallel(const struct parallel_work *work);

#endif
