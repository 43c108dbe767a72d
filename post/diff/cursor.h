/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Steps through the instructions of one thread, and keeps track of what its process has mapped. */
#ifndef POST_DIFF_CURSOR_H
#define POST_DIFF_CURSOR_H

#include <string.h>

#include "post/code/replay.h"

struct cursor {
	struct replay *replay;
	struct nrm_region_history *history; /* NULL when the thread's own events tell all. */
	bool with_kernel;

	/* What is left of the current run. The cursor is at instruction `index` of blocks[0]. */
	const struct nrm_executed_block *blocks;
	uint64_t blocks_left;
	uint32_t index;
	const struct nrm_call_edge *edges; /* Those of the run that `depth` lacks. */
	size_t edges_left;
	int64_t depth;
	uint64_t position; /* Selected instructions of the thread before the cursor. */

	struct nrm_regions *regions; /* The history's, or own_regions. */
	struct nrm_regions *own_regions;
	uint64_t stack_pointer; /* Where recording last started or resumed; 0 when unknown. */
	uint64_t arguments[2]; /* Where the strings of argv start and end; 0 when unknown. */
	const struct nrm_task *task;
	uint64_t restarts; /* Of recording. */
	uint64_t gaps; /* Without those that the user asked for. */
	uint64_t kernel_passed; /* Instructions. */
	bool ended;
	struct nrm_error *error;
};

/* The replay is at the start of one thread's events. */
void cursor_init(struct cursor *cursor, struct replay *replay, struct nrm_region_history *history,
		 bool with_kernel);
/* Returns what made it end early, if anything did. */
NRM_MUST_CHECK struct nrm_error *cursor_finish(struct cursor *cursor);

/* The block under the cursor, or NULL at the end. The functions below need this call first. */
const struct nrm_code *cursor_block(struct cursor *cursor);
void cursor_step(struct cursor *cursor, const struct nrm_code *block);
unsigned int cursor_accesses(const struct cursor *cursor, const struct nrm_code *block,
			     struct nrm_access out[NRM_MAX_INSN_ACCESSES]);
struct nrm_hint cursor_hint(const struct cursor *cursor, const struct nrm_code *block);
/*
 * Runs until the current function has returned, or recording has restarted. Returns how many
 * instructions that took. The replay must have been selected with stacks.
 */
uint64_t cursor_leave_function(struct cursor *cursor);

static inline bool site_uses_stack_pointer(const struct nrm_site *site)
{
	return memchr(site->facts.reads, NRM_REG_STACK, sizeof(site->facts.reads));
}

#endif
