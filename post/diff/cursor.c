/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/diff/cursor.h"

void cursor_init(struct cursor *cursor, struct replay *replay, struct nrm_region_history *history,
		 bool with_kernel)
{
	*cursor = (struct cursor){
		.replay = replay,
		.history = history,
		.with_kernel = with_kernel,
		.own_regions = nrm_regions_new(replay->core),
	};
	cursor->regions = cursor->own_regions;
}

struct nrm_error *cursor_finish(struct cursor *cursor)
{
	nrm_regions_free(cursor->own_regions);
	return cursor->error;
}

static bool is_loss(const struct cursor *cursor, uint64_t reason)
{
	if (reason == NRM_GAP_KERNEL_ENTRY || reason == NRM_GAP_PREEMPTED)
		return cursor->with_kernel;
	return reason != NRM_GAP_OFF && reason != NRM_GAP_SKIPPED;
}

static void find_arguments(struct cursor *cursor)
{
	g_autofree char *key = g_strdup_printf("arguments.%d", cursor->task->pid);
	char *rest = (char *)(nrm_trace_property(cursor->replay->trace, key) ?: "");

	for (int i = 0; i < 2; i++)
		cursor->arguments[i] = g_ascii_strtoull(rest, &rest, 10);
}

/* Returns the depth of the instruction at a position. */
static int64_t follow_calls(struct cursor *cursor, uint64_t position)
{
	for (; cursor->edges_left && cursor->edges->position <= position;
	     cursor->edges++, cursor->edges_left--)
		cursor->depth += cursor->edges->flags & NRM_EDGE_LEAVE ? -1 : 1;
	return cursor->depth;
}

static void read_event(struct cursor *cursor)
{
	const struct nrm_batch *batch = NULL;

	follow_calls(cursor, UINT64_MAX);
	cursor->error = replay_next(cursor->replay, &batch);
	if (cursor->error || !batch || !batch->event) {
		cursor->ended = true;
		return;
	}

	const struct nrm_event *event = batch->event;

	cursor->edges = batch->edges;
	cursor->edges_left = batch->edge_count;
	if (!cursor->task) {
		cursor->task = event->task;
		find_arguments(cursor);
	}
	if (cursor->history)
		cursor->regions = nrm_region_history_at(cursor->history, event->task, event->time);
	else
		nrm_regions_apply(cursor->regions, event);

	if (event->kind == NRM_EVENT_RUN) {
		cursor->blocks = batch->blocks;
		cursor->blocks_left = batch->block_count;
	} else if (event->kind == NRM_EVENT_GAP) {
		cursor->gaps += is_loss(cursor, event->gap.reason);
		cursor->restarts += event->gap.reason == NRM_GAP_OFF;
	} else if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_STACK) {
		cursor->stack_pointer = event->change.value;
		cursor->restarts++;
	}
}

static void next_block(struct cursor *cursor)
{
	cursor->index = 0;
	cursor->blocks++;
	cursor->blocks_left--;
}

const struct nrm_code *cursor_block(struct cursor *cursor)
{
	while (!cursor->ended) {
		const struct nrm_code *block;

		if (!cursor->blocks_left) {
			read_event(cursor);
			continue;
		}
		block = cursor->blocks->code;
		if (cursor->with_kernel || !(block->raw->flags & NRM_BLOCK_KERNEL))
			return block;
		cursor->position += block->insn_count;
		cursor->kernel_passed += block->insn_count;
		next_block(cursor);
	}
	return NULL;
}

void cursor_step(struct cursor *cursor, const struct nrm_code *block)
{
	cursor->position++;
	if (++cursor->index == block->insn_count)
		next_block(cursor);
}

unsigned int cursor_accesses(const struct cursor *cursor, const struct nrm_code *block,
			     struct nrm_access out[NRM_MAX_INSN_ACCESSES])
{
	const struct nrm_insn *insn = &block->raw->insns[cursor->index];

	return insn->operand_count ? nrm_executed_accesses(cursor->blocks, cursor->index, out) : 0;
}

struct nrm_hint cursor_hint(const struct cursor *cursor, const struct nrm_code *block)
{
	return nrm_insn_hint(block->raw, &block->raw->insns[cursor->index], cursor->blocks->values,
			     cursor->blocks->shift);
}

uint64_t cursor_leave_function(struct cursor *cursor)
{
	const struct nrm_code *block = cursor_block(cursor);
	const uint64_t restarts = cursor->restarts;
	const int64_t depth =
		follow_calls(cursor, cursor->replay->settings.skip + cursor->position);
	uint64_t passed = 0;

	while (block && cursor->restarts == restarts &&
	       follow_calls(cursor, cursor->replay->settings.skip + cursor->position) >= depth) {
		cursor_step(cursor, block);
		passed++;
		block = cursor_block(cursor);
	}
	return passed;
}
