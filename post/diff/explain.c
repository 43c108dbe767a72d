/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Reads the first trace again for each difference's call stack and the instructions before it. */
#include "post/diff/divergence.h"

/* The differences are those of one thread, in order. */
static struct nrm_error *find_callers(struct replay *replay, struct difference **next,
				      struct difference **end)
{
	g_autoptr(GPtrArray) calls = g_ptr_array_new(); /* Outermost first; some are NULL. */
	const uint64_t first = (*next)->positions[0];
	const struct nrm_batch *batch;

	NRM_TRY(replay_select_stacks(
		replay, (struct nrm_selection){ .tid = (*next)->tids[0],
						.skip = first,
						.count = end[-1]->positions[0] - first + 1 }));
	while (next < end) {
		NRM_TRY(replay_next(replay, &batch));
		if (!batch)
			break;
		for (size_t i = 0; i <= batch->edge_count; i++) {
			const struct nrm_call_edge *edge =
				i < batch->edge_count ? &batch->edges[i] : NULL;
			const uint64_t reached =
				edge ? edge->position : batch->position + batch->instructions;

			for (; next < end && (*next)->positions[0] < reached; next++)
				for (guint k = calls->len; k--;)
					if (calls->pdata[k])
						g_ptr_array_add((*next)->callers, calls->pdata[k]);
			if (edge && edge->flags & NRM_EDGE_LEAVE)
				g_ptr_array_set_size(calls, (int)calls->len - 1);
			else if (edge)
				g_ptr_array_add(calls, (void *)edge->site);
		}
	}
	return NULL;
}

struct lead_up {
	const struct divergence *divergence;
	GPtrArray *sites;
};

static void collect_sites(void *context, const struct nrm_batch *batch)
{
	const struct lead_up *lead_up = context;

	for (size_t i = 0; i < batch->block_count; i++) {
		const struct nrm_code *block = batch->blocks[i].code;

		if ((block->raw->flags & NRM_BLOCK_KERNEL) &&
		    !lead_up->divergence->options.with_kernel)
			continue;
		for (uint32_t j = 0; j < block->insn_count; j++)
			g_ptr_array_add(lead_up->sites, (void *)block->sites[j]);
	}
}

static struct nrm_error *find_lead_up(const struct divergence *divergence,
				      struct difference *difference)
{
	struct lead_up lead_up = { divergence, difference->before };
	const uint64_t before = MIN(divergence->options.context, difference->positions[0]);

	NRM_TRY(replay_select(divergence->replays[0], difference->tids[0],
			      difference->positions[0] - before, before + 1));
	return replay_each(divergence->replays[0], collect_sites, &lead_up);
}

struct nrm_error *divergence_explain(struct divergence *divergence)
{
	struct difference **all = (struct difference **)divergence->differences->pdata;
	const guint count = divergence->differences->len;

	for (guint first = 0, end = 0; first < count; first = end) {
		while (end < count && all[end]->thread == all[first]->thread)
			end++;
		NRM_TRY(find_callers(divergence->replays[0], all + first, all + end));
	}
	for (guint i = 0; i < count; i++)
		if (all[i]->site && divergence->options.context)
			NRM_TRY(find_lead_up(divergence, all[i]));
	return NULL;
}
