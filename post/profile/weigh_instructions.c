// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * Files each instruction under its call stack and under its code. A shard counts by the replay's
 * nodes and spans; merging turns those into the profile's own.
 */
#include "post/profile/weigh.h"

/* The task and the slice that counts belong to, where the profile tells them apart. */
#define SLICE_BITS 10
#define TAG_OF(task, slice) (1U << 31 | (task) << SLICE_BITS | (slice))
#define TAG_TASK(tag) (((tag) & ~(1U << 31)) >> SLICE_BITS)
#define TAG_SLICE(tag) ((tag) & ((1U << SLICE_BITS) - 1))

struct stack_count {
	uint32_t node, tag;
	uint64_t weight, calls;
};

struct piece_count {
	const struct nrm_code *code;
	uint16_t first, count;
	uint32_t tag;
	uint64_t runs, taken, undecided;
	const struct nrm_site *branch; /* Its last instruction, if that is conditional. */
};

/* These two remember where they last counted, so that most counts need no search. */
struct node_state {
	uint32_t tag, count;
	uint32_t function, call;
	enum role role; /* 0 until it is known. */
};

struct span_state {
	uint32_t tag, count;
};

struct open_call {
	uint64_t kept_before;
	/* The nearest caller that is not charged, or 0, and the place of its call. */
	uint64_t from;
	uint32_t caller;
	uint32_t function;
	enum role role;
	bool counted;
};

struct thread_state {
	GArray *open_calls; /* It never shrinks. */
	uint32_t depth;
	uint64_t kept;
};

struct shard {
	const struct profile *profile;
	struct event_filter filter;
	GArray *nodes, *spans, *threads;
	struct tally stacks, pieces, calls, charged;
	uint32_t tag;
};

static void *shard_new(void *context)
{
	const struct profile *profile = context;
	struct shard *shard = g_new(struct shard, 1);

	*shard = (struct shard){
		.profile = profile,
		.nodes = TABLE_NEW(struct node_state),
		.spans = TABLE_NEW(struct span_state),
		.threads = TABLE_NEW(struct thread_state),
		.stacks = TALLY_NEW(struct stack_count, weight),
		.pieces = TALLY_NEW(struct piece_count, runs),
		.calls = TALLY_NEW(struct profile_call, weight),
		.charged = TALLY_NEW(struct profile_spot, weight),
	};
	TABLE_AT(shard->nodes, struct node_state, 0)->role = ROLE_HIDDEN;
	event_filter_init(&shard->filter, profile->filter, profile->replay);
	return shard;
}

static struct node_state *judge_node(struct shard *shard, uint32_t id)
{
	if (!TABLE_AT(shard->nodes, struct node_state, id)->role) {
		const struct nrm_call_node *node =
			nrm_replay_node(shard->profile->replay->core, id);
		const enum role caller = judge_node(shard, node->parent)->role;

		*TABLE_AT(shard->nodes, struct node_state, id) = (struct node_state){
			.function = node->function->id,
			.role = profile_role(shard->profile, caller, node->function),
		};
	}
	return TABLE_AT(shard->nodes, struct node_state, id);
}

static inline struct node_state *node_of(struct shard *shard, uint32_t id)
{
	struct node_state *node = TABLE_AT(shard->nodes, struct node_state, id);

	if (G_UNLIKELY(node->tag != shard->tag)) {
		node = judge_node(shard, id);
		node->tag = shard->tag;
		node->count = TALLY_INDEX(&shard->stacks, struct stack_count, id, shard->tag, 0, 0);
	}
	return node;
}

static inline struct stack_count *stack_of(struct shard *shard, const struct node_state *node)
{
	return &TALLY_ITEMS(shard->stacks, struct stack_count)[node->count];
}

static uint32_t find_piece(struct shard *shard, const struct nrm_code *code,
			   const struct nrm_span *span)
{
	const struct nrm_site *last = code->sites[span->first + span->count - 1];
	const uint32_t index =
		TALLY_INDEX(&shard->pieces, struct piece_count, .code = code, .first = span->first,
			    .count = span->count, .tag = shard->tag);

	TALLY_ITEMS(shard->pieces, struct piece_count)
	[index].branch = nrm_site_is_conditional(last) ? last : NULL;
	return index;
}

/* A span with id 0 is a part of one. */
static inline void count_code(struct shard *shard, const struct nrm_executed_block *block,
			      const struct nrm_span *span)
{
	struct span_state *state = TABLE_AT(shard->spans, struct span_state, span->id);

	if (G_UNLIKELY(state->tag != shard->tag || !span->id))
		*state = (struct span_state){ shard->tag, find_piece(shard, block->code, span) };

	struct piece_count *piece = &TALLY_ITEMS(shard->pieces, struct piece_count)[state->count];

	piece->runs++;
	if (piece->branch) {
		const uint64_t next = nrm_executed_successor(block, span->first + span->count - 1);

		piece->taken += nrm_branch_is_taken(piece->branch, next);
		piece->undecided += next == NRM_NO_ADDRESS;
	}
}

static struct open_call *innermost_call(const struct thread_state *thread)
{
	return thread->depth
		       ? &g_array_index(thread->open_calls, struct open_call, thread->depth - 1)
		       : NULL;
}

static void charge_caller(struct shard *shard, const struct thread_state *thread, uint64_t weight)
{
	const struct open_call *call = innermost_call(thread);

	if (call && call->from)
		TALLY_AT(&shard->charged, struct profile_spot, .function = call->caller,
			 .address = call->from)
			->weight += weight;
}

/* `thread` is NULL unless the profile is by address. */
static inline void count_span(struct shard *shard, struct thread_state *thread,
			      const struct nrm_batch *batch, const struct nrm_span *span)
{
	const struct node_state *node = node_of(shard, span->node);

	stack_of(shard, node)->weight += span->count;
	if (!thread)
		return;
	thread->kept += span->count;
	if (G_LIKELY(node->role == ROLE_OWN))
		count_code(shard, &batch->blocks[span->block], span);
	else if (node->role == ROLE_CHARGED)
		charge_caller(shard, thread, span->count);
}

static inline void enter_call(struct thread_state *thread, const struct nrm_call_edge *edge,
			      const struct node_state *node, bool counted)
{
	const struct open_call *outer = innermost_call(thread);
	const bool through = outer && outer->role == ROLE_CHARGED;
	const struct open_call call = {
		.kept_before = thread->kept,
		.from = through ? outer->from : edge->from,
		.caller = through			     ? outer->caller
			  : outer && outer->role == ROLE_OWN ? outer->function
							     : 0,
		.function = node->function,
		.role = node->role,
		.counted = counted,
	};

	*TABLE_AT(thread->open_calls, struct open_call, thread->depth++) = call;
}

static inline void leave_call(struct shard *shard, struct thread_state *thread, uint32_t node)
{
	const struct open_call *open = innermost_call(thread);
	const uint64_t weight = thread->kept - open->kept_before;
	uint32_t *known = &g_array_index(shard->nodes, struct node_state, node).call;

	thread->depth--;
	if (open->role != ROLE_OWN || !open->caller || !(weight || open->counted))
		return;

	struct profile_call *call =
		*known ? &TALLY_ITEMS(shard->calls, struct profile_call)[*known - 1] : NULL;

	if (!call || call->address != open->from || call->caller != open->caller) {
		call = TALLY_AT(&shard->calls, struct profile_call, .caller = open->caller,
				.callee = open->function, .address = open->from);
		*known = 1 + (call - TALLY_ITEMS(shard->calls, struct profile_call));
	}
	call->weight += weight;
	call->calls += open->counted;
}

static struct thread_state *thread_of(struct shard *shard, const struct nrm_task *task)
{
	if (!(shard->profile->details & PROFILE_BY_ADDRESS))
		return NULL;

	struct thread_state *thread = TABLE_AT(shard->threads, struct thread_state, task->id);

	if (G_UNLIKELY(!thread->open_calls))
		thread->open_calls = TABLE_NEW(struct open_call);
	return thread;
}

static inline void count_edge(struct shard *shard, struct thread_state *thread,
			      const struct nrm_call_edge *edge, bool kept)
{
	if (edge->flags & NRM_EDGE_LEAVE) {
		if (thread)
			leave_call(shard, thread, edge->node);
		return;
	}

	const bool counted = kept && !(edge->flags & NRM_EDGE_UNDER_WAY);
	const struct node_state *node =
		counted ? node_of(shard, edge->node) : judge_node(shard, edge->node);

	if (counted)
		stack_of(shard, node)->calls += node->role == ROLE_OWN;
	if (thread)
		enter_call(thread, edge, node, counted);
}

/* For the few batches that do not lie in one slice. Returns the position after the span. */
static uint64_t count_across_slices(struct shard *shard, struct thread_state *thread,
				    const struct nrm_batch *batch, struct nrm_span span,
				    uint64_t position)
{
	const struct profile_axis *axis = shard->profile->axis;
	const uint64_t end = position + span.count;

	for (; position < end; position += span.count, span.first += span.count) {
		const uint32_t slice = profile_slice(axis, position);
		const uint64_t slice_end = axis->from + (slice + 1) * axis->slice_width;
		const uint16_t count =
			(slice + 1 < axis->slice_count ? MIN(end, slice_end) : end) - position;

		span.id = count == span.count ? span.id : 0;
		span.count = count;
		shard->tag = TAG_OF(TAG_TASK(shard->tag), slice);
		count_span(shard, thread, batch, &span);
	}
	return end;
}

static void count_blocks(struct shard *shard, const struct nrm_batch *batch, bool kept)
{
	const struct profile *profile = shard->profile;
	const struct profile_axis *axis = profile->axis;
	const struct nrm_task *task = batch->event->task;
	struct thread_state *thread = thread_of(shard, task);
	const uint32_t slice = axis ? profile_slice(axis, batch->position) : 0;
	const bool crosses =
		axis && slice != profile_slice(axis, batch->position + batch->instructions - 1);
	const struct nrm_span *span = batch->spans;
	uint64_t position = batch->position;

	shard->tag = TAG_OF(profile->details & PROFILE_BY_TASK ? task->id : 0, slice);
	for (size_t i = 0; i <= batch->edge_count; i++) {
		const struct nrm_call_edge *edge = i < batch->edge_count ? &batch->edges[i] : NULL;
		const struct nrm_span *stop =
			batch->spans + (edge ? edge->span : batch->span_count);

		for (; kept && span < stop; span++) {
			if (G_UNLIKELY(crosses))
				position =
					count_across_slices(shard, thread, batch, *span, position);
			else
				count_span(shard, thread, batch, span);
		}
		if (edge && G_UNLIKELY(edge->task != task)) {
			count_edge(shard, thread_of(shard, edge->task), edge, false);
			thread = thread_of(shard, task);
		} else if (edge) {
			count_edge(shard, thread, edge, kept);
		}
	}
}

static void count_batch(void *argument, const struct nrm_batch *batch)
{
	struct shard *shard = argument;
	const bool kept = batch->event && event_filter_keeps(&shard->filter, batch->event);

	if (batch->event && batch->block_count) {
		count_blocks(shard, batch, kept);
		return;
	}
	for (size_t i = 0; i < batch->edge_count; i++) {
		struct thread_state *thread = thread_of(shard, batch->edges[i].task);

		count_edge(shard, thread, &batch->edges[i], false);
		if (thread && !thread->depth)
			g_clear_pointer(&thread->open_calls, g_array_unref);
	}
}

static struct placement place_node(struct profile *profile, uint32_t id)
{
	if (id && !TABLE_AT(profile->placements, struct placement, id)->role) {
		const struct nrm_call_node *node = nrm_replay_node(profile->replay->core, id);
		const struct placement placement =
			profile_place(profile, place_node(profile, node->parent), node->function);

		*TABLE_AT(profile->placements, struct placement, id) = placement;
	}
	return *TABLE_AT(profile->placements, struct placement, id);
}

bool weigh_correct(struct profile *profile, uint32_t node, int64_t weight)
{
	const uint32_t own = place_node(profile, node).node;

	if (own)
		TALLY_AT(&profile->stacks, struct profile_stack, .node = own)->weight += weight;
	return own;
}

static void add_cell(const struct profile *profile, enum profile_cell_kind kind, uint32_t key,
		     uint32_t tag, uint64_t weight)
{
	if (profile->axis && weight)
		profile->axis->add(profile->axis->context,
				   &(struct profile_cell){ .kind = kind,
							   .key = key,
							   .slice = TAG_SLICE(tag),
							   .task = TAG_TASK(tag),
							   .weight = weight });
}

static void merge_stacks(struct profile *profile, const struct shard *shard)
{
	TALLY_FOR_EACH(shard->stacks, struct stack_count, count) {
		const uint32_t node = place_node(profile, count->node).node;

		if (!node)
			continue;
		tree_node(&profile->tree, node)->calls += count->calls;
		add_cell(profile, PROFILE_CELL_STACK, node, count->tag, count->weight);
		if (count->weight)
			TALLY_AT(&profile->stacks, struct profile_stack,
				 .task = profile->axis ? 0 : TAG_TASK(count->tag), .node = node)
				->weight += count->weight;
	}
}

static void merge_code(struct profile *profile, const struct shard *shard)
{
	TALLY_FOR_EACH(shard->pieces, struct piece_count, count) {
		const uint32_t index =
			TALLY_INDEX(&profile->pieces, struct profile_piece, .code = count->code,
				    .first = count->first, .count = count->count);
		struct profile_piece *piece =
			&TALLY_ITEMS(profile->pieces, struct profile_piece)[index];

		piece->runs += count->runs;
		piece->taken += count->taken;
		piece->undecided += count->undecided;
		add_cell(profile, PROFILE_CELL_RUNS, index, count->tag, count->runs);
		add_cell(profile, PROFILE_CELL_TAKEN, index, count->tag, count->taken);
	}
	TALLY_FOR_EACH(shard->calls, struct profile_call, own) {
		struct profile_call *call = tally_at(&profile->calls, own);

		call->weight += own->weight;
		call->calls += own->calls;
	}
	TALLY_FOR_EACH(shard->charged, struct profile_spot, own)
		((struct profile_spot *)tally_at(&profile->spots, own))->weight += own->weight;
}

static void merge(void *context, void *argument)
{
	struct shard *shard = argument;

	merge_stacks(context, shard);
	merge_code(context, shard);
	for (guint id = 0; id < shard->threads->len; id++)
		g_clear_pointer(&TABLE_AT(shard->threads, struct thread_state, id)->open_calls,
				g_array_unref);
	g_array_unref(shard->nodes);
	g_array_unref(shard->spans);
	g_array_unref(shard->threads);
	tally_clear(&shard->stacks);
	tally_clear(&shard->pieces);
	tally_clear(&shard->calls);
	tally_clear(&shard->charged);
	event_filter_clear(&shard->filter);
	g_free(shard);
}

void weigh_instructions(struct profile *profile)
{
	/* A thread's CPU is known only from its earlier events. */
	const uint32_t order = profile->filter->has_cpu ? NRM_ANALYSIS_UNSHARDED : 0;

	replay_add(profile->replay, &(struct nrm_analysis){ .context = profile,
							    .flags = NRM_ANALYSIS_STACKS | order,
							    .shard_new = shard_new,
							    .batch = count_batch,
							    .merge = merge });
}

void weigh_instructions_finish(struct profile *profile)
{
	if (profile->axis)
		return;
	TALLY_FOR_EACH(profile->pieces, struct profile_piece, piece) {
		for (uint32_t i = piece->first; i < piece->first + piece->count; i++) {
			const struct nrm_site *site = piece->code->sites[i];
			struct profile_spot *spot = TALLY_AT(&profile->spots, struct profile_spot,
							     .function = site->function->id,
							     .address = site->module_address);
			const bool last = i + 1 == piece->first + piece->count;

			spot->site = site;
			spot->weight += piece->runs;
			spot->executions += piece->runs;
			if (!nrm_site_is_conditional(site))
				continue;

			const uint64_t taken =
				last ? piece->taken : piece->runs * piece_passes_taken(piece, i);

			spot->taken += taken;
			spot->not_taken += piece->runs - taken - (last ? piece->undecided : 0);
		}
	}
}
