// SPDX-License-Identifier: MIT
#include "libnrm/read/merge.h"

#include <stdlib.h>

struct open_chunk {
	struct nrm_event event;
	struct nrm_decoded decoded;
	struct nrm_event_input events;
	struct nrm_run_place next;
};

typedef const struct nrm_chunk *chunk_pointer;

struct nrm_error *nrm_merge_init(struct nrm_merge *merge, const struct nrm_trace *trace)
{
	merge->trace = trace;
	merge->damage = trace->source.damage;
	merge->decoder = nrm_decoder_new(&trace->source, &trace->dictionary);
	return merge->decoder ? NULL : nrm_error_no_memory();
}

static struct open_chunk **heap_of(const struct nrm_merge *merge)
{
	return NRM_ITEMS(merge->heap, struct open_chunk *);
}

static size_t heap_size(const struct nrm_merge *merge)
{
	return NRM_ITEM_COUNT(merge->heap, struct open_chunk *);
}

static size_t decoded_bytes(const struct nrm_decoded *decoded)
{
	return sizeof(struct open_chunk) + nrm_decoded_bytes(decoded);
}

static void close_chunk(struct nrm_merge *merge, struct open_chunk *open)
{
	merge->open_bytes -= decoded_bytes(&open->decoded);
	nrm_decoded_free(&merge->spare);
	merge->spare = open->decoded;
	free(open);
}

static void close_all(struct nrm_merge *merge)
{
	for (size_t i = 0; i < heap_size(merge); i++)
		close_chunk(merge, heap_of(merge)[i]);
	merge->heap.size = 0;
	merge->top_is_spent = false;
}

void nrm_merge_deinit(struct nrm_merge *merge)
{
	nrm_decoder_free(merge->decoder);
	close_all(merge);
	nrm_decoded_free(&merge->spare);
	nrm_bytes_free(&merge->plan);
	nrm_bytes_free(&merge->heap);
}

/*
 * Every event before the start of the first chunk that passes `skip` lies in an earlier chunk, so
 * it is skipped. Earlier chunks that also end before that start need not be read.
 */
static uint64_t drop_skipped_chunks(struct nrm_merge *merge, uint64_t skip)
{
	chunk_pointer *plan = NRM_ITEMS(merge->plan, chunk_pointer);
	size_t count = NRM_ITEM_COUNT(merge->plan, chunk_pointer), passing = 0, kept = 0;
	uint64_t dropped = 0;

	for (; passing < count && plan[passing]->instructions <= skip; passing++)
		skip -= plan[passing]->instructions;
	chunk_pointer edge = passing < count ? plan[passing] : NULL;

	for (size_t i = 0; i < count; i++) {
		if (!edge || (i < passing &&
			      nrm_earlier(plan[i]->last_time, plan[i], edge->first_time, edge)))
			dropped += plan[i]->instructions;
		else
			plan[kept++] = plan[i];
	}
	merge->plan.size = kept * sizeof(*plan);
	return dropped;
}

static void plan_task(struct nrm_merge *merge, uint32_t id, int32_t tid)
{
	const struct nrm_task *task = nrm_trace_task(merge->trace, id);
	size_t count;

	if (!task || (tid && task->tid != tid))
		return;
	const chunk_pointer *chunks = nrm_trace_chunks(merge->trace, id, &count);

	nrm_bytes_append(&merge->plan, chunks, count * sizeof(*chunks));
}

static void plan_tasks(struct nrm_merge *merge, const struct nrm_selection *selection)
{
	uint32_t listed = selection->task_count ?: merge->trace->dictionary.info.tasks;
	size_t kept = 0;

	for (uint32_t i = 0; i < listed; i++)
		plan_task(merge, selection->task_count ? selection->tasks[i] : i + 1,
			  selection->tid);
	chunk_pointer *plan = NRM_ITEMS(merge->plan, chunk_pointer);
	size_t count = NRM_ITEM_COUNT(merge->plan, chunk_pointer);

	nrm_chunks_sort(plan, count);
	/* A task may have been listed twice. */
	for (size_t i = 0; i < count; i++)
		if (!kept || plan[kept - 1] != plan[i])
			plan[kept++] = plan[i];
	merge->plan.size = kept * sizeof(*plan);
}

struct nrm_error *nrm_merge_choose(struct nrm_merge *merge, const struct nrm_selection *selection,
				   uint64_t *ret)
{
	const struct nrm_bytes *all = &merge->trace->by_time;

	nrm_decoder_plan(merge->decoder, NULL, 0, false);
	nrm_decoder_skip_runs(merge->decoder, selection->no_runs);
	close_all(merge);
	merge->plan.size = merge->opened = 0;
	if (selection->tid || selection->task_count)
		plan_tasks(merge, selection);
	else
		nrm_bytes_append(&merge->plan, all->data, all->size);
	if (merge->plan.failed) {
		merge->plan.size = 0;
		return nrm_error_no_memory();
	}
	*ret = 0;
	for (size_t i = 0; i < NRM_ITEM_COUNT(merge->plan, chunk_pointer); i++)
		*ret += NRM_ITEMS(merge->plan, chunk_pointer)[i]->instructions;
	return NULL;
}

uint64_t nrm_merge_seek(struct nrm_merge *merge, uint64_t skip, bool ahead)
{
	uint64_t dropped = skip ? drop_skipped_chunks(merge, skip) : 0;

	nrm_decoder_plan(merge->decoder, NRM_ITEMS(merge->plan, chunk_pointer),
			 NRM_ITEM_COUNT(merge->plan, chunk_pointer), ahead);
	return dropped;
}

static void load_event(struct open_chunk *open)
{
	nrm_decoded_next(&open->decoded, &open->events, &open->next, &open->event);
}

static bool comes_before(const struct open_chunk *a, const struct open_chunk *b)
{
	return nrm_earlier(a->event.time, a->decoded.chunk, b->event.time, b->decoded.chunk);
}

static void sift_down(struct nrm_merge *merge)
{
	struct open_chunk **heap = heap_of(merge), *moving = heap[0];
	size_t count = heap_size(merge), at = 0;

	for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
		child += child + 1 < count && comes_before(heap[child + 1], heap[child]);
		if (!comes_before(heap[child], moving))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moving;
}

static void sift_up(struct nrm_merge *merge)
{
	size_t at = heap_size(merge) - 1;
	struct open_chunk **heap = heap_of(merge), *moving = heap[at];

	for (; at && comes_before(moving, heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = moving;
}

static void advance_top(struct nrm_merge *merge)
{
	struct open_chunk *top = heap_of(merge)[0];

	if (nrm_input_more(&top->events.events)) {
		load_event(top);
	} else {
		merge->heap.size -= sizeof(top);
		heap_of(merge)[0] = heap_of(merge)[heap_size(merge)];
		close_chunk(merge, top);
	}
	if (heap_size(merge) > 1)
		sift_down(merge);
}

static struct nrm_error *open_next_chunk(struct nrm_merge *merge)
{
	struct open_chunk *open =
		nrm_bytes_reserve(&merge->heap, sizeof(open)) ? calloc(1, sizeof(*open)) : NULL;

	if (!open)
		return nrm_error_no_memory();
	open->decoded = merge->spare;
	merge->spare = (struct nrm_decoded){ 0 };
	nrm_decoder_take(merge->decoder, &open->decoded);
	merge->opened++;
	merge->open_bytes += decoded_bytes(&open->decoded);

	chunk_pointer chunk = open->decoded.chunk;

	open->event = (struct nrm_event){
		.kind = NRM_EVENT_GAP,
		.task = nrm_trace_task(merge->trace, chunk->task),
		.time = chunk->first_time,
		.text = "",
		.gap = { NRM_GAP_DAMAGED, chunk->instructions },
	};
	if (nrm_damage_judge(&merge->damage, chunk, open->decoded.state)) {
		open->events = nrm_events_over(&open->decoded.events, &open->decoded.times);
		load_event(open);
	}
	nrm_bytes_append(&merge->heap, &open, sizeof(open));
	sift_up(merge);
	if (open->decoded.state == NRM_CHUNK_NO_MEMORY)
		return nrm_arena_error(&merge->trace->dictionary.arena, merge->trace->source.path);
	if (merge->open_bytes > NRM_MAX_OPEN_CHUNK_BYTES)
		return nrm_error_new(
			"merging the threads of %s needs more than %llu MiB, which is past the limit; read one thread at a time",
			merge->trace->source.path, NRM_MAX_OPEN_CHUNK_BYTES >> 20);
	return NULL;
}

static bool next_chunk_is_due(const struct nrm_merge *merge)
{
	if (merge->opened == NRM_ITEM_COUNT(merge->plan, chunk_pointer))
		return false;
	if (!heap_size(merge))
		return true;
	chunk_pointer next = NRM_ITEMS(merge->plan, chunk_pointer)[merge->opened];
	const struct open_chunk *top = heap_of(merge)[0];

	return nrm_earlier(next->first_time, next, top->event.time, top->decoded.chunk);
}

struct nrm_error *nrm_merge_next(struct nrm_merge *merge, struct nrm_event **ret)
{
	if (merge->top_is_spent)
		advance_top(merge);
	merge->top_is_spent = false;
	while (next_chunk_is_due(merge))
		NRM_TRY(open_next_chunk(merge));
	merge->top_is_spent = heap_size(merge);
	*ret = merge->top_is_spent ? &heap_of(merge)[0]->event : NULL;
	return NULL;
}

bool nrm_merge_start_peek(const struct nrm_merge *merge, struct nrm_peek *peek)
{
	if (!merge->top_is_spent)
		return false;
	const struct open_chunk *top = heap_of(merge)[0];

	peek->chunk = top->decoded.chunk;
	peek->events = top->events;
	peek->block = NRM_ITEMS(top->decoded.blocks, uint32_t) + top->next.block;
	peek->event.task = top->event.task;
	peek->event.time = top->event.time;
	return true;
}
