// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/branch.h"
#include "post/callstack.h"
#include "post/profile/gather.h"

/* What is known of a node of the call stacks. */
struct context {
	struct placement placement;
	uint32_t parent;
	uint32_t owner; /* The node that has the placement: itself, unless it is charged. */
	const struct nrm_site *last; /* Its latest instruction. */
	bool last_was_kept;
	uint64_t weight;
	uint64_t kept_at_entry;
	/* Most nodes are always entered from one place, whose call is then found without a search.
	 */
	const struct nrm_site *call_site;
	uint32_t call;
};

struct site_count {
	uint64_t executions;
	uint64_t not_taken;
	uint64_t undecided;
	uint64_t charged;
};

struct thread {
	uint64_t kept;
	uint32_t last_node;
};

struct gathering {
	struct profile *profile;
	struct callstack *stacks;
	struct event_filter filter;
	bool kept; /* Whether the filter keeps the current event. */
	GArray *contexts, *sites, *threads;
	/* For each block, the change in the execution count at each instruction. */
	GArray *blocks;
};

static struct context *context_of(const struct gathering *gathering, uint32_t node)
{
	return &g_array_index(gathering->contexts, struct context, node);
}

static struct site_count *count_of(struct gathering *gathering, const struct nrm_site *site)
{
	return TABLE_AT(gathering->sites, struct site_count, site->id);
}

static void place_new_nodes(struct gathering *gathering, uint32_t last)
{
	struct profile *profile = gathering->profile;

	for (uint32_t id = gathering->contexts->len; id <= last; id++) {
		const struct nrm_call_node *node = callstack_node(gathering->stacks, id);
		struct context context = { .owner = id };

		if (node && node->function) {
			const struct context *parent = context_of(gathering, node->parent);

			context.parent = node->parent;
			context.placement =
				profile_place(profile, parent->placement,
					      replay_function(profile->replay, node->function));
			if (context.placement.charged)
				context.owner = parent->owner;
		}
		g_array_append_val(gathering->contexts, context);
	}
}

static void enter(void *argument, const struct nrm_call_edge *edge)
{
	struct gathering *gathering = argument;

	place_new_nodes(gathering, edge->node);
	struct context *context = context_of(gathering, edge->node);

	context->last = NULL;
	context->kept_at_entry = TABLE_AT(gathering->threads, struct thread, edge->task->id)->kept;
}

static void leave(void *argument, const struct nrm_call_edge *edge)
{
	struct gathering *gathering = argument;
	struct profile *profile = gathering->profile;
	struct context *context = context_of(gathering, edge->node);
	const struct context *caller =
		context_of(gathering, context_of(gathering, context->parent)->owner);
	uint64_t weight = TABLE_AT(gathering->threads, struct thread, edge->task->id)->kept -
			  context->kept_at_entry;

	if (!weight || !context->placement.node || context->placement.charged)
		return;
	struct tree_node *node = tree_node(&profile->tree, context->placement.node);

	node->calls++;
	if (!caller->placement.node)
		return;
	if (!context->call || context->call_site != caller->last) {
		struct profile_call *found =
			TALLY_AT(&profile->calls, struct profile_call,
				 .caller = tree_node(&profile->tree, node->parent)->function,
				 .callee = node->function,
				 .address = caller->last ? caller->last->module_address : 0);

		context->call_site = caller->last;
		context->call = 1 + (found - TALLY_ITEMS(profile->calls, struct profile_call));
	}
	struct profile_call *call =
		&TALLY_ITEMS(profile->calls, struct profile_call)[context->call - 1];

	call->weight += weight;
	call->calls++;
}

static bool falls_through(const struct nrm_site *site, const struct nrm_site *next)
{
	return (site->facts.flags & NRM_FACT_CONDITIONAL) && next->address == nrm_site_end(site);
}

/* The first half counts executions, and the second steps to the block's next instruction. */
static uint64_t *changes_of(struct gathering *gathering, const struct nrm_code *block)
{
	uint64_t **changes = TABLE_AT(gathering->blocks, uint64_t *, block->raw->id);

	if (G_UNLIKELY(!*changes))
		*changes = g_new0(uint64_t, 2 * (block->insn_count + 1));
	return *changes;
}

static void span(void *argument, const struct call_span *span)
{
	struct gathering *gathering = argument;

	place_new_nodes(gathering, span->node);
	struct context *context = context_of(gathering, span->node);
	struct thread *thread = TABLE_AT(gathering->threads, struct thread, span->task->id);
	const struct nrm_code *block = span->block;
	uint32_t end = span->first + span->count;

	if (context->last && context->last_was_kept &&
	    falls_through(context->last, block->sites[span->first]))
		count_of(gathering, context->last)->not_taken++;
	context->last = block->sites[end - 1];
	context->last_was_kept =
		gathering->kept && context->placement.node && !context->placement.charged;
	thread->last_node = span->node;
	if (!gathering->kept || !context->placement.node)
		return;
	context->weight += span->count;
	thread->kept += span->count;
	if (context->placement.charged) {
		const struct nrm_site *call = context_of(gathering, context->owner)->last;

		if (call)
			count_of(gathering, call)->charged += span->count;
		return;
	}
	uint64_t *changes = changes_of(gathering, block), *steps = changes + block->insn_count + 1;

	changes[span->first]++;
	changes[end]--;
	steps[span->first]++;
	steps[end - 1]--;
}

/* Nothing shows where a branch went when it is the last instruction before a gap or the end. */
static void lose_track(struct gathering *gathering, struct thread *thread)
{
	struct context *context =
		thread->last_node ? context_of(gathering, thread->last_node) : NULL;

	if (context && context->last && context->last_was_kept) {
		count_of(gathering, context->last)->undecided++;
		context->last_was_kept = false;
	}
}

static void visit(void *argument, const struct nrm_event *event)
{
	struct gathering *gathering = argument;

	gathering->kept = event_filter_keeps(&gathering->filter, event);
	if (callstack_restarts_at(event))
		lose_track(gathering, TABLE_AT(gathering->threads, struct thread, event->task->id));
	callstack_feed(gathering->stacks, event);
}

static void count_block(struct gathering *gathering, uint32_t id, const uint64_t *changes)
{
	const struct nrm_code *block = replay_block(gathering->profile->replay, id);
	uint64_t executions = 0, steps = 0;

	for (uint32_t i = 0; i < block->insn_count; i++) {
		struct site_count *count = count_of(gathering, block->sites[i]);

		executions += changes[i];
		steps += changes[block->insn_count + 1 + i];
		count->executions += executions;
		if (steps && falls_through(block->sites[i], block->sites[i + 1]))
			count->not_taken += steps;
	}
}

static void add_spots(struct gathering *gathering)
{
	struct profile *profile = gathering->profile;

	for (uint32_t id = 0; id < gathering->threads->len; id++)
		lose_track(gathering, TABLE_AT(gathering->threads, struct thread, id));
	for (uint32_t id = 0; id < gathering->blocks->len; id++) {
		g_autofree uint64_t *changes = g_array_index(gathering->blocks, uint64_t *, id);

		if (changes)
			count_block(gathering, id, changes);
	}
	for (uint32_t id = 1; id < gathering->sites->len; id++) {
		const struct nrm_site *site = replay_site(profile->replay, id);
		const struct site_count *count = count_of(gathering, site);

		if (!count->executions && !count->charged)
			continue;
		struct profile_spot *spot =
			TALLY_AT(&profile->spots, struct profile_spot,
				 .function = site->function->id, .address = site->module_address);

		spot->site = site;
		spot->weight += count->executions + count->charged;
		spot->executions += count->executions;
		if (site->facts.flags & NRM_FACT_CONDITIONAL) {
			spot->not_taken += count->not_taken;
			spot->taken += count->executions - count->not_taken - count->undecided;
		}
	}
}

static void add_stacks(struct gathering *gathering)
{
	for (uint32_t id = 1; id < gathering->contexts->len; id++) {
		const struct context *context = context_of(gathering, id);

		if (context->weight)
			TALLY_AT(&gathering->profile->stacks, struct profile_stack,
				 .task = callstack_node(gathering->stacks, id)->task,
				 .node = context->placement.node)
				->weight += context->weight;
	}
}

struct nrm_error *gather_instructions(struct profile *profile)
{
	g_autoptr(GArray) contexts = TABLE_NEW(struct context);
	g_autoptr(GArray) sites = TABLE_NEW(struct site_count);
	g_autoptr(GArray) threads = TABLE_NEW(struct thread);
	g_autoptr(GArray) blocks = TABLE_NEW(uint64_t *);
	struct gathering gathering = {
		.profile = profile,
		.contexts = contexts,
		.sites = sites,
		.threads = threads,
		.blocks = blocks,
	};
	const struct callstack_hooks hooks = { enter, leave, span, &gathering };

	event_filter_init(&gathering.filter, profile->filter, profile->replay);
	gathering.stacks = callstack_new(profile->replay, &hooks);
	struct nrm_error *error = callstack_find_callers(gathering.stacks);

	if (!error)
		error = replay_each(profile->replay, visit, &gathering);
	callstack_finish(gathering.stacks);
	add_spots(&gathering);
	add_stacks(&gathering);
	callstack_free(gathering.stacks);
	event_filter_clear(&gathering.filter);
	return error;
}
