/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The heap blocks that malloc, operator new and their kin gave out, in traces of x86-64 code. */
#ifndef POST_ANALYSES_ALLOCATIONS_H
#define POST_ANALYSES_ALLOCATIONS_H

#include "post/code/replay.h"

struct allocation {
	uint64_t address;
	uint64_t position;
	int32_t pid;
	uint32_t node; /* The stack of the allocator's call; 0 when the block is freed here. */
	const struct nrm_site *site; /* That call, or NULL. */
};

struct allocations;

struct allocations *allocations_new(struct replay *replay);
void allocations_free(struct allocations *allocations); /* Accepts NULL. */
/* Learns of all before a position of the selection, also of those before the selection. */
NRM_MUST_CHECK struct nrm_error *allocations_read(struct allocations *allocations,
						  uint64_t position);
/*
 * The nearest live block at or below an address, or NULL: a trace does not show a block's size.
 * Positions must not fall until the next allocations_read().
 */
const struct allocation *allocations_below(struct allocations *allocations,
					   const struct nrm_task *task, uint64_t position,
					   uint64_t address);

#endif
