/* SPDX-License-Identifier: MIT */
/* Says what a profile lacks, how much of it, and what would help. */
#ifndef SWTRACE_ENGINES_SAMPLER_SUMMARY_H
#define SWTRACE_ENGINES_SAMPLER_SUMMARY_H

#include "swtrace/engines/sampler/source.h"
#include "swtrace/engines/sampler/store.h"

struct sampling_summary {
	struct store_totals store;
	uint64_t taken;
	uint64_t taken_weight;
	uint64_t lost_samples;
	uint64_t lost_events;
	uint64_t throttled;
	uint64_t completed_live;
	/* Stacks that went on outside a copy which had room to spare, and outside a full one. */
	uint64_t cut_with_room, cut_without_room;
	uint64_t cpu_time; /* Of the targets, or 0. */
	uint64_t paused_weight; /* Sampled while its process was not recorded. */
	bool waits_refused;
	bool foreign;
	GHashTable *cut_files; /* From the path at which unwinding stopped to a count. */
};

void sampling_summary_store(const struct sampling_summary *summary, const struct source *source,
			    struct recording *recording);

#endif
