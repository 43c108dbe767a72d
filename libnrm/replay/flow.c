// SPDX-License-Identifier: MIT
#include "libnrm/replay/flow.h"

#include "libnrm/read/cursor.h"

struct nrm_error *nrm_flow_select(struct flow *flow, const struct nrm_selection *selection)
{
	flow->next_block = flow->end_block = NULL;
	if (!flow->cursor)
		return nrm_cursor_open(flow->replay->trace, selection, &flow->cursor);
	nrm_replay_note_damage(flow->replay, nrm_cursor_damage(flow->cursor));
	return nrm_cursor_select(flow->cursor, selection);
}

void nrm_flow_clear(struct flow *flow)
{
	if (flow->cursor)
		nrm_replay_note_damage(flow->replay, nrm_cursor_damage(flow->cursor));
	nrm_cursor_close(flow->cursor);
}

static struct nrm_placement placement_of(struct flow *flow, uint32_t home)
{
	const struct nrm_task *task = flow->batch.event->task;
	typeof(flow->placements[0]) *known =
		&flow->placements[(home + 7 * task->space) % KNOWN_PLACEMENTS];

	if (!task->space)
		return (struct nrm_placement){ home, 0 };
	if (known->space != task->space || known->home != home)
		*known = (typeof(*known)){ task->space, home,
					   nrm_trace_placement(flow->replay->trace, task, home) };
	return known->placement;
}

static uint64_t start_of(struct flow *flow, uint32_t id, uint32_t first)
{
	const struct nrm_block *raw = code_of(flow->replay, id)->shown.raw;

	return raw->insns[first].address + placement_of(flow, raw->mapping).shift;
}

/* Where a block's last instruction leads, if its bytes alone say so. */
static uint64_t certain_successor(const struct nrm_executed_block *block)
{
	const struct nrm_site *last = block->code->sites[block->code->insn_count - 1];

	if (last->facts.flow == NRM_FLOW_NONE)
		return nrm_site_end(last) + block->shift;
	return NRM_NO_ADDRESS;
}

/* The one rule for what ran after the end of a run. */
static uint64_t successor_of_run(struct flow *flow, const struct nrm_executed_block *block)
{
	const uint64_t certain = certain_successor(block);

	if (certain != NRM_NO_ADDRESS)
		return certain;
	for (const struct nrm_event *next = nrm_cursor_peek(flow->cursor, false); next;
	     next = nrm_cursor_peek(flow->cursor, true)) {
		if (next->kind == NRM_EVENT_RUN)
			return start_of(flow, next->run.blocks[0], next->run.first);
		if (nrm_event_is_transition(next, NRM_TRANSITION_SIGNAL))
			return next->transition.address;
		if (nrm_event_is_transition(next, NRM_TRANSITION_FAULT) ||
		    nrm_event_is_transition(next, NRM_TRANSITION_INTERRUPT))
			return next->exception.interrupted ?: NRM_NO_ADDRESS;
		if (nrm_event_breaks_flow(next))
			break;
	}
	return NRM_NO_ADDRESS;
}

static void take_blocks(struct flow *flow)
{
	const struct nrm_event *event = flow->batch.event;
	const size_t count = MIN(flow->end_block - flow->next_block, BATCH_BLOCKS);
	const uint64_t *values = flow->next_values;
	struct nrm_executed_block *block = flow->blocks;
	struct nrm_placement placement = { 0 };
	uint64_t instructions = 0, unused, *successor = &unused;
	uint32_t home = UINT32_MAX;

	for (size_t i = 0; i < count; i++, block++) {
		const struct code *code = code_of(flow->replay, flow->next_block[i]);

		if (UNLIKELY(event->run.instructions < code->shown.insn_count))
			code = nrm_code_part(flow->replay, flow->next_block[i], event->run.first,
					     event->run.instructions);
		if (UNLIKELY(code->home != home)) {
			home = code->home;
			placement = placement_of(flow, home);
		}
		*successor = code->start + placement.shift;
		successor = &block->successor;
		block->code = &code->shown;
		block->values = values;
		block->shift = placement.shift;
		block->mapping = placement.mapping;
		values += code->shown.value_count;
		instructions += code->shown.insn_count;
	}
	flow->next_block += count;
	flow->next_values = values;
	flow->batch.block_count = count;
	flow->batch.instructions = instructions;
	*successor = flow->next_block < flow->end_block ? start_of(flow, *flow->next_block, 0)
							: successor_of_run(flow, block - 1);
}

struct nrm_error *nrm_flow_next(struct flow *flow)
{
	struct nrm_batch *batch = &flow->batch;

	batch->position += batch->instructions;
	if (flow->next_block == flow->end_block) {
		batch->block_count = batch->instructions = 0;
		NRM_TRY(nrm_cursor_next(flow->cursor, &batch->event));

		const struct nrm_event *event = batch->event;

		if (!event) {
			nrm_replay_note_damage(flow->replay, nrm_cursor_damage(flow->cursor));
			return NULL;
		}
		batch->position = event->position;
		if (event->kind != NRM_EVENT_RUN || !event->run.block_count)
			return NULL;
		batch->blocks = flow->blocks;
		flow->next_block = event->run.blocks;
		flow->end_block = event->run.blocks + event->run.block_count;
		flow->next_values = event->run.values;
	}
	take_blocks(flow);
	return NULL;
}

static uint64_t instructions_of(const struct nrm_replay *replay,
				const struct nrm_selection *selection)
{
	const uint32_t count = selection->task_count ?: replay->info->tasks;
	uint64_t total = 0;

	for (uint32_t i = 0; i < count; i++) {
		const struct nrm_task *task = nrm_trace_task(
			replay->trace, selection->task_count ? selection->tasks[i] : i + 1);

		if (task && (!selection->tid || task->tid == selection->tid))
			total += task->instructions;
	}
	return total;
}

struct extent nrm_flow_extent(const struct nrm_replay *replay,
			      const struct nrm_selection *selection)
{
	struct extent extent = { 0, replay->info->instructions };

	if (selection)
		nrm_selection_bounds(selection, instructions_of(replay, selection), &extent.start,
				     &extent.end);
	return extent;
}

struct nrm_selection nrm_flow_part(const struct nrm_selection *selection, uint64_t start,
				   uint64_t end, bool no_threads)
{
	return (struct nrm_selection){
		.tid = selection ? selection->tid : 0,
		.task_count = selection ? selection->task_count : 0,
		.tasks = selection ? selection->tasks : NULL,
		.skip = start,
		.count = end - start,
		.no_threads = no_threads,
	};
}
