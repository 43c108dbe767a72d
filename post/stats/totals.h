/* SPDX-License-Identifier: GPL-3.0-or-later */
/* What -stats counts, in one pass over the selection. */
#ifndef POST_STATS_TOTALS_H
#define POST_STATS_TOTALS_H

#include "post/code/replay.h"

/* Holds every enum nrm_gap_reason, and in its last place those of later versions. */
#define TOTALS_GAP_REASONS 32

struct weighed {
	uint64_t id;
	uint64_t instructions;
	uint64_t samples;
};

struct totals {
	/* Up to `functions`, it holds nothing but counts. */
	uint64_t user_instructions, kernel_instructions;
	uint64_t loads, stores, bytes_loaded, bytes_stored;
	uint64_t categories[NRM_CATEGORY_COUNT];
	/* By enum nrm_flow. */
	uint64_t branches[NRM_FLOW_RETURN + 1], taken[NRM_FLOW_RETURN + 1];
	uint64_t static_instructions, code_bytes, code_lines, code_pages, data_lines, data_pages;
	uint64_t processes, samples, cut_stacks, counter_values, marks;
	uint64_t syscalls, signals, faults, interrupts, switches;
	uint64_t calls[NRM_SYSCALL_LIMIT], failed_calls[NRM_SYSCALL_LIMIT]; /* By number. */
	uint64_t gaps, gap_events[TOTALS_GAP_REASONS], gap_missing[TOTALS_GAP_REASONS];
	/* Of struct weighed, the heaviest first. A thread has the id of its last task. */
	GArray *functions, *threads;
	struct counting *counting; /* Private. */
};

/* The replay's next pass counts; then call totals_finish(). */
struct totals *totals_prepare(struct replay *replay);
void totals_finish(struct totals *totals);
void totals_free(struct totals *totals);

#endif
