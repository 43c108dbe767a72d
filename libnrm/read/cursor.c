// SPDX-License-Identifier: MIT
/* Cuts the merged events to the selection. */
#include "libnrm/read/cursor.h"

#include <stdlib.h>

#include "libnrm/read/merge.h"

struct nrm_cursor {
	struct nrm_merge merge;
	uint64_t position;
	uint64_t start, end; /* Of the selection. */
	bool from_the_first; /* The events before the first instruction are in it. */
	struct nrm_event rest; /* What is left of a run that the selection cuts. */
	struct nrm_event event;
	struct nrm_peek peek;
	bool peeking, no_runs;
};

struct nrm_error *nrm_cursor_open(const struct nrm_trace *trace,
				  const struct nrm_selection *selection, struct nrm_cursor **ret)
{
	struct nrm_cursor *cursor = calloc(1, sizeof(*cursor));

	if (!cursor)
		return nrm_error_no_memory();
	struct nrm_error *error = nrm_merge_init(&cursor->merge, trace);

	if (!error)
		error = nrm_cursor_select(cursor, selection);
	if (error)
		nrm_cursor_close(cursor);
	else
		*ret = cursor;
	return error;
}

void nrm_cursor_close(struct nrm_cursor *cursor)
{
	if (!cursor)
		return;
	nrm_merge_deinit(&cursor->merge);
	nrm_unpacker_free(&cursor->peek.unpacker);
	free(cursor);
}

const char *nrm_cursor_damage(const struct nrm_cursor *cursor)
{
	return cursor->merge.damage.text[0] ? cursor->merge.damage.text : NULL;
}

static uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

void nrm_selection_bounds(const struct nrm_selection *selection, uint64_t total, uint64_t *first,
			  uint64_t *end)
{
	uint64_t length = least(selection->count, total - least(selection->skip, total));
	uint64_t start = selection->from_end ? total - least(selection->skip, total) - length
					     : selection->skip;
	uint32_t shards = selection->shards ?: 1;

	*first = start + (unsigned __int128)length * selection->shard / shards;
	*end = start + (unsigned __int128)length * (selection->shard + 1) / shards;
}

struct nrm_error *nrm_cursor_select(struct nrm_cursor *cursor,
				    const struct nrm_selection *selection)
{
	static const struct nrm_selection everything = { .count = NRM_ALL };
	uint64_t total;

	selection = selection ?: &everything;
	if (selection->shard >= (selection->shards ?: 1))
		return nrm_error_new("there is no shard %u of %u; they count from 0",
				     selection->shard, selection->shards);
	if (selection->no_runs &&
	    (selection->skip || selection->count != NRM_ALL || selection->shards > 1))
		return nrm_error_new("a selection without runs cannot have a range or shards");
	cursor->no_runs = selection->no_runs;
	cursor->rest = (struct nrm_event){ 0 };
	cursor->peeking = false;
	NRM_TRY(nrm_merge_choose(&cursor->merge, selection, &total));
	nrm_selection_bounds(selection, total, &cursor->start, &cursor->end);
	cursor->from_the_first = !cursor->start && !selection->shard;
	cursor->position = nrm_merge_seek(&cursor->merge, cursor->start, !selection->no_threads);
	return NULL;
}

static struct nrm_block_summary next_block(const struct nrm_cursor *cursor)
{
	return NRM_ITEMS(cursor->merge.trace->dictionary.summaries,
			 struct nrm_block_summary)[*cursor->rest.run.blocks];
}

static void move_past_block(struct nrm_cursor *cursor)
{
	struct nrm_event *rest = &cursor->rest;

	rest->run.values += NRM_TOKEN_VALUES(next_block(cursor).token);
	rest->run.blocks++;
	rest->run.block_count--;
	rest->run.first = 0;
}

/* Makes cursor->event the start of the rest, with between 1 and `most` instructions. */
static void take_run(struct nrm_cursor *cursor, uint64_t most)
{
	struct nrm_event *rest = &cursor->rest, *event = &cursor->event;
	uint64_t left = next_block(cursor).insns - rest->run.first;

	*event = *rest;
	event->position = cursor->position;
	if (rest->run.first || left > most) {
		event->run.block_count = 1;
		event->run.instructions = least(left, most);
		rest->run.first += event->run.instructions;
		if (left <= most)
			move_past_block(cursor);
	} else if (rest->run.instructions <= most) {
		rest->run.block_count = 0;
	} else {
		event->run.instructions = 0;
		while (next_block(cursor).insns <= most - event->run.instructions) {
			event->run.instructions += next_block(cursor).insns;
			move_past_block(cursor);
		}
		event->run.block_count -= rest->run.block_count;
	}
	cursor->position += event->run.instructions;
	rest->run.instructions -= event->run.instructions;
}

/* False at the selection's end. */
static bool take_selected_run(struct nrm_cursor *cursor)
{
	while (cursor->rest.run.block_count && cursor->position < cursor->start)
		take_run(cursor, cursor->start - cursor->position);
	if (!cursor->rest.run.block_count || cursor->position >= cursor->end)
		return false;
	take_run(cursor, cursor->end - cursor->position);
	return true;
}

/* An event belongs with the instruction before it, so adjacent selections share none. */
static bool takes_whole(struct nrm_cursor *cursor, struct nrm_event *event)
{
	event->position = cursor->position;
	if (event->kind == NRM_EVENT_RUN) {
		if (cursor->position < cursor->start ||
		    cursor->position + event->run.instructions > cursor->end) {
			cursor->rest = *event;
			return false;
		}
		cursor->position += event->run.instructions;
		return !cursor->no_runs;
	}
	if (event->kind == NRM_EVENT_GAP && event->gap.reason == NRM_GAP_DAMAGED)
		cursor->position += event->gap.count;
	return cursor->from_the_first || cursor->position > cursor->start;
}

struct nrm_error *nrm_cursor_next(struct nrm_cursor *cursor, const struct nrm_event **ret)
{
	struct nrm_event *event;

	*ret = NULL;
	cursor->peeking = false;
	do {
		if (cursor->rest.run.block_count && take_selected_run(cursor)) {
			*ret = &cursor->event;
			return NULL;
		}
		if (cursor->rest.run.block_count || cursor->position > cursor->end)
			return NULL;
		NRM_TRY(nrm_merge_next(&cursor->merge, &event));
	} while (event && !takes_whole(cursor, event));
	*ret = event;
	return NULL;
}

const struct nrm_event *nrm_cursor_peek(struct nrm_cursor *cursor, bool again)
{
	if (cursor->rest.run.block_count)
		return again ? NULL : &cursor->rest;
	if (!again)
		cursor->peeking =
			!cursor->no_runs && nrm_merge_start_peek(&cursor->merge, &cursor->peek);
	const struct nrm_event *event =
		cursor->peeking ? nrm_peek_next(&cursor->peek, cursor->merge.trace) : NULL;

	cursor->peeking = event && event->kind != NRM_EVENT_RUN;
	return event;
}
