/* SPDX-License-Identifier: MIT */
/* Turns a cursor's runs into batches of executed blocks, each with what ran next. */
#ifndef LIBNRM_REPLAY_FLOW_H
#define LIBNRM_REPLAY_FLOW_H

#include "libnrm/replay/code.h"

/* Few enough to stay in the first-level cache while each analysis reads them. */
#define BATCH_BLOCKS 128
#define KNOWN_PLACEMENTS 64

struct flow {
	struct nrm_replay *replay;
	struct nrm_cursor *cursor;
	struct nrm_batch batch;
	/* What is left of the run. */
	const uint32_t *next_block, *end_block;
	const uint64_t *next_values;
	struct {
		uint32_t space, home;
		struct nrm_placement placement;
	} placements[KNOWN_PLACEMENTS];
	struct nrm_executed_block blocks[BATCH_BLOCKS];
};

/* A flow starts as all zero but for its replay. */
struct nrm_error *nrm_flow_select(struct flow *flow, const struct nrm_selection *selection);
/* Fills flow->batch, whose event is NULL at the end. */
struct nrm_error *nrm_flow_next(struct flow *flow);
void nrm_flow_clear(struct flow *flow);

/* The positions that a selection covers. */
struct extent {
	uint64_t start, end;
};

struct extent nrm_flow_extent(const struct nrm_replay *replay,
			      const struct nrm_selection *selection);
/* The same tasks, from one position to another. */
struct nrm_selection nrm_flow_part(const struct nrm_selection *selection, uint64_t start,
				   uint64_t end, bool no_threads);

static inline const struct code *executed_code(const struct nrm_executed_block *block)
{
	return (const struct code *)block->code;
}

#endif
