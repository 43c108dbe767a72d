/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Reads the first trace again for each difference's call stack and the instructions before it. */
#include "post/callstack.h"
#include "post/diff/divergence.h"

struct search {
	struct difference **next; /* Those of one thread that are still ahead, in order. */
	struct difference **end;
	uint64_t skip;
	GPtrArray *calls; /* The call sites on the stack, outermost first; some are NULL. */
	uint64_t position;
};

static void on_enter(void *context, const struct nrm_call_edge *edge)
{
	struct search *search = context;

	g_ptr_array_add(search->calls, (void *)edge->site);
}

static void on_leave(void *context, G_GNUC_UNUSED const struct nrm_call_edge *edge)
{
	struct search *search = context;

	g_ptr_array_set_size(search->calls, (int)search->calls->len - 1);
}

static void on_span(void *context, const struct call_span *span)
{
	struct search *search = context;

	search->position += span->count;
	for (; search->next < search->end &&
	       (*search->next)->positions[0] - search->skip < search->position;
	     search->next++)
		for (guint i = search->calls->len; i--;)
			if (search->calls->pdata[i])
				g_ptr_array_add((*search->next)->callers, search->calls->pdata[i]);
}

static struct nrm_error *find_callers(struct replay *replay, struct difference **first,
				      struct difference **end)
{
	g_autoptr(GPtrArray) calls = g_ptr_array_new();
	struct search search = { first, end, replay->settings.skip, calls, 0 };
	const struct callstack_hooks hooks = { on_enter, on_leave, on_span, &search };
	const struct nrm_event *event;
	struct callstack *stacks;
	struct nrm_error *error;

	NRM_TRY(replay_select(replay, (*first)->tids[0], search.skip, replay->settings.count));
	stacks = callstack_new(replay, &hooks);
	while (!(error = replay_next(replay, &event)) && event && search.next < end)
		callstack_feed(stacks, event);
	callstack_finish(stacks);
	callstack_free(stacks);
	return error;
}

struct lead_up {
	const struct divergence *divergence;
	GPtrArray *sites;
};

static void collect_sites(void *context, const struct nrm_event *event)
{
	const struct lead_up *lead_up = context;

	for (uint64_t i = 0; event->kind == NRM_EVENT_RUN && i < event->run.block_count; i++) {
		const struct nrm_code *block =
			replay_block(lead_up->divergence->replays[0], event->run.blocks[i]);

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
