// SPDX-License-Identifier: MIT
/* Adds the stacks to the flow's batches. */
#include "libnrm/replay/walk.h"

#include "libnrm/replay/flow.h"
#include "libnrm/replay/scout.h"

enum stage {
	STAGE_ENDED,
	STAGE_ENTERING, /* The calls that are under way at the start. */
	STAGE_READING,
};

struct nrm_walk {
	struct flow flow;
	enum stage stage;
	struct survey survey;
	struct stacks stacks; /* All zero when it has none. */
	struct thread *thread; /* That of the last run. */
	struct known_node *known_nodes;
	struct nrm_span *spans;
};

struct nrm_walk *nrm_walk_new(struct nrm_replay *replay)
{
	struct nrm_walk *walk = NEW(struct nrm_walk, 1);

	walk->flow.replay = replay;
	return walk;
}

void nrm_walk_free(struct nrm_walk *walk)
{
	if (!walk)
		return;
	nrm_flow_clear(&walk->flow);
	nrm_stacks_clear(&walk->stacks);
	nrm_survey_clear(&walk->survey);
	free(walk->known_nodes);
	free(walk->spans);
	free(walk);
}

struct nrm_error *nrm_walk_start(struct nrm_walk *walk, const struct nrm_selection *selection,
				 const struct stacks *stacks)
{
	walk->stage = STAGE_ENDED;
	walk->thread = NULL;
	walk->flow.batch = (struct nrm_batch){ 0 };
	nrm_stacks_clear(&walk->stacks);
	NRM_TRY(nrm_flow_select(&walk->flow, selection));
	walk->stage = stacks ? STAGE_ENTERING : STAGE_READING;
	if (!stacks)
		return NULL;
	if (!walk->spans) {
		walk->spans = NEW(struct nrm_span, BATCH_BLOCKS * NRM_MAX_BLOCK_INSNS);
		walk->known_nodes = NEW(struct known_node, 1 << KNOWN_NODE_BITS);
	}
	nrm_stacks_copy(stacks, &walk->stacks);
	nrm_stacks_enter_all(&walk->stacks, walk->known_nodes);
	walk->flow.batch.position = stacks->position;
	return NULL;
}

struct nrm_error *nrm_walk_select(struct nrm_walk *walk, const struct nrm_selection *selection,
				  bool with_stacks)
{
	if (!with_stacks)
		return nrm_walk_start(walk, selection, NULL);

	const struct extent extent = nrm_flow_extent(walk->flow.replay, selection);

	walk->stage = STAGE_ENDED;
	nrm_survey_clear(&walk->survey);
	NRM_TRY(nrm_scout(walk->flow.replay, selection, (uint64_t[]){ extent.start, extent.end }, 1,
			  &walk->survey));
	return nrm_walk_start(walk, selection, walk->survey.starts);
}

static void follow_blocks(struct nrm_walk *walk, const struct nrm_batch *batch)
{
	struct stacks *stacks = &walk->stacks;
	struct nrm_span *span = walk->spans;

	if (!walk->thread || walk->thread->task != batch->event->task)
		walk->thread = nrm_stacks_thread(stacks, batch->event->task);

	struct thread *thread = walk->thread;

	stacks->position = batch->position;
	for (uint32_t i = 0; i < batch->block_count; i++) {
		const struct nrm_executed_block *block = &batch->blocks[i];
		const struct segment *segment = executed_code(block)->segments;

		for (uint32_t left = executed_code(block)->segment_count; left--; segment++) {
			stacks_step(stacks, thread,
				    pending_of(segment, block->shift, block->values));
			*span++ = (struct nrm_span){
				segment->id,
				inlined_node(stacks, thread->node, segment->inlined),
				i,
				segment->first,
				segment->count,
			};
			stacks->span++;
			stacks->position += segment->count;
			thread->instructions += segment->count;
		}
	}
}

/* False at the end. */
static bool follow_stacks(struct nrm_walk *walk, struct nrm_batch *batch)
{
	struct stacks *stacks = &walk->stacks;

	if (batch->event && batch->block_count)
		follow_blocks(walk, batch);
	else if (batch->event && nrm_stacks_heed(batch->event))
		nrm_stacks_feed(stacks, batch->event);
	else if (walk->stage == STAGE_ENDED)
		nrm_stacks_leave_all(stacks);
	batch->spans = walk->spans;
	batch->span_count = stacks->span;
	batch->edges = NRM_ITEMS(stacks->edges, struct nrm_call_edge);
	batch->edge_count = NRM_ITEM_COUNT(stacks->edges, struct nrm_call_edge);
	stacks->edges.size = stacks->span = 0;
	return batch->event || batch->edge_count;
}

struct nrm_error *nrm_walk_next(struct nrm_walk *walk, const struct nrm_batch **ret)
{
	struct nrm_batch *batch = &walk->flow.batch;

	for (*ret = NULL; !*ret && walk->stage != STAGE_ENDED;) {
		if (walk->stage == STAGE_ENTERING) {
			walk->stage = STAGE_READING;
		} else {
			NRM_TRY(nrm_flow_next(&walk->flow));
			walk->stage = batch->event ? STAGE_READING : STAGE_ENDED;
		}
		if (walk->stacks.replay ? follow_stacks(walk, batch) : batch->event != NULL)
			*ret = batch;
	}
	return NULL;
}

uint32_t nrm_walk_stack(struct nrm_walk *walk, const struct nrm_task *task)
{
	if (!walk->stacks.replay)
		return 0;

	const struct thread *thread = nrm_stacks_thread(&walk->stacks, task);
	const struct segment *last = thread->pending.segment;

	return thread->node && last ? inlined_node(&walk->stacks, thread->node, last->inlined)
				    : thread->node;
}
