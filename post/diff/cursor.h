/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Steps through the instructions of one thread, and keeps track of what its process has mapped. */
#ifndef POST_DIFF_CURSOR_H
#define POST_DIFF_CURSOR_H

#include "post/regions.h"

struct cursor {
	struct replay *replay;
	struct region_history *history; /* NULL when the thread's own events tell all. */
	bool with_kernel;

	/* What is left of the current run. The cursor is at instruction `index` of blocks[0]. */
	const uint32_t *blocks;
	const uint64_t *values;
	uint64_t blocks_left;
	uint32_t index;
	uint64_t position; /* Selected instructions of the thread before the cursor. */

	struct regions *regions; /* The history's, or own_regions. */
	struct regions *own_regions;
	uint64_t stack_pointer; /* Where recording last started or resumed; 0 when unknown. */
	uint64_t restarts; /* How often it did. */
	uint64_t gaps; /* Without those that the user asked for. */
	uint64_t kernel_passed; /* Instructions. */
	bool ended;
	struct nrm_error *error;
};

/* The replay is at the start of one thread's events. */
void cursor_init(struct cursor *cursor, struct replay *replay, struct region_history *history,
		 bool with_kernel);
/* Returns what made it end early, if anything did. */
NRM_MUST_CHECK struct nrm_error *cursor_finish(struct cursor *cursor);

/* The block under the cursor, or NULL at the end. The functions below need this call first. */
const struct replay_block *cursor_block(struct cursor *cursor);
void cursor_step(struct cursor *cursor, const struct replay_block *block);
unsigned int cursor_accesses(const struct cursor *cursor, const struct replay_block *block,
			     struct nrm_access out[NRM_MAX_INSN_ACCESSES]);
/*
 * Runs until the current function has returned, or recording has restarted. Returns how many
 * instructions that took.
 */
uint64_t cursor_leave_function(struct cursor *cursor);

#endif
