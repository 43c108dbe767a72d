// SPDX-License-Identifier: MIT
#include "libnrm/read/merge.h"

#include <stdlib.h>

#include "libnrm/read/blocks.h"

struct open_chunk {
	struct nrm_decoded decoded;
	struct nrm_input events;
	size_t next_run, next_block, next_value;
	struct nrm_event event;
};

typedef const struct nrm_chunk *chunk_pointer;

static bool earlier(uint64_t a_time, chunk_pointer a, uint64_t b_time, chunk_pointer b)
{
	if (a_time != b_time)
		return a_time < b_time;
	return a->task != b->task ? a->task < b->task : a->offset < b->offset;
}

static int compare_starts(const void *left, const void *right)
{
	chunk_pointer a = *(const chunk_pointer *)left, b = *(const chunk_pointer *)right;

	return a == b ? 0 : earlier(a->first_time, a, b->first_time, b) ? -1 : 1;
}

static struct nrm_task *task_of(const struct nrm_merge *merge, chunk_pointer chunk)
{
	return nrm_dictionary_find(merge->dictionary, NRM_DEFINE_TASK, chunk->task);
}

struct nrm_error *nrm_merge_init(struct nrm_merge *merge, struct nrm_source *source,
				 struct nrm_dictionary *dictionary)
{
	struct nrm_info *info = &dictionary->info;

	merge->source = source;
	merge->dictionary = dictionary;
	info->end_time = info->start_time;
	for (size_t i = 0; i < NRM_ITEM_COUNT(source->chunks, struct nrm_chunk); i++) {
		chunk_pointer chunk = &NRM_ITEMS(source->chunks, struct nrm_chunk)[i];

		if (chunk->kind != NRM_CHUNK_EVENTS)
			continue;
		struct nrm_task *task = task_of(merge, chunk);

		if (!task) {
			nrm_source_damaged(source, chunk->offset,
					   "a chunk's thread is not defined");
			continue;
		}
		task->instructions += chunk->instructions;
		info->instructions += chunk->instructions;
		if (chunk->last_time > info->end_time)
			info->end_time = chunk->last_time;
		if (chunk->first_time < info->start_time) {
			info->start_realtime -= info->start_time - chunk->first_time;
			info->start_time = chunk->first_time;
		}
		nrm_bytes_append(&merge->sorted, &chunk, sizeof(chunk));
	}
	if (merge->sorted.failed)
		return nrm_error_no_memory();
	if (merge->sorted.size)
		qsort(merge->sorted.data, NRM_ITEM_COUNT(merge->sorted, chunk_pointer),
		      sizeof(chunk_pointer), compare_starts);
	return nrm_decoder_new(source, dictionary, &merge->decoder);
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
	return sizeof(struct open_chunk) + decoded->events.capacity + decoded->blocks.capacity +
	       decoded->values.capacity + decoded->run_values.capacity +
	       decoded->first_uses.capacity;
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
	nrm_bytes_free(&merge->sorted);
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
		if (!edge ||
		    (i < passing && earlier(plan[i]->last_time, plan[i], edge->first_time, edge)))
			dropped += plan[i]->instructions;
		else
			plan[kept++] = plan[i];
	}
	merge->plan.size = kept * sizeof(*plan);
	return dropped;
}

struct nrm_error *nrm_merge_seek(struct nrm_merge *merge, int32_t tid, uint64_t skip, uint64_t *ret)
{
	nrm_decoder_plan(merge->decoder, NULL, 0);
	close_all(merge);
	merge->plan.size = merge->opened = 0;
	for (size_t i = 0; i < NRM_ITEM_COUNT(merge->sorted, chunk_pointer); i++) {
		chunk_pointer chunk = NRM_ITEMS(merge->sorted, chunk_pointer)[i];

		if (!tid || task_of(merge, chunk)->tid == tid)
			nrm_bytes_append(&merge->plan, &chunk, sizeof(chunk));
	}
	*ret = skip ? drop_skipped_chunks(merge, skip) : 0;
	nrm_decoder_plan(merge->decoder, NRM_ITEMS(merge->plan, chunk_pointer),
			 NRM_ITEM_COUNT(merge->plan, chunk_pointer));
	return merge->plan.failed ? nrm_error_no_memory() : NULL;
}

static void load_event(struct open_chunk *open)
{
	const struct nrm_task *task = open->event.task;
	struct nrm_event *event = &open->event;

	nrm_event_load(&open->events, event->time, event);
	event->task = task;
	if (event->kind != NRM_EVENT_RUN)
		return;
	event->run.blocks = NRM_ITEMS(open->decoded.blocks, uint32_t) + open->next_block;
	event->run.values = NRM_ITEMS(open->decoded.values, uint64_t) + open->next_value;
	open->next_block += event->run.block_count;
	open->next_value += NRM_ITEMS(open->decoded.run_values, uint32_t)[open->next_run++];
}

static bool comes_before(const struct open_chunk *a, const struct open_chunk *b)
{
	return earlier(a->event.time, a->decoded.chunk, b->event.time, b->decoded.chunk);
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

	if (nrm_input_more(&top->events)) {
		load_event(top);
	} else {
		merge->heap.size -= sizeof(top);
		heap_of(merge)[0] = heap_of(merge)[heap_size(merge)];
		close_chunk(merge, top);
	}
	if (heap_size(merge))
		sift_down(merge);
}

/* So that no later look-up of a block that ran can fail. */
static void expand_blocks(struct nrm_dictionary *dictionary, struct nrm_decoded *decoded)
{
	for (size_t at = 0; at < decoded->first_uses.size; at += sizeof(uint32_t)) {
		if (!nrm_blocks_get(dictionary, nrm_load32(decoded->first_uses.data + at))) {
			decoded->state =
				dictionary->out_of_memory ? NRM_CHUNK_NO_MEMORY : NRM_CHUNK_DAMAGED;
			return;
		}
	}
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
	expand_blocks(merge->dictionary, &open->decoded);
	merge->opened++;
	merge->open_bytes += decoded_bytes(&open->decoded);

	chunk_pointer chunk = open->decoded.chunk;

	open->event = (struct nrm_event){
		.kind = NRM_EVENT_GAP,
		.task = task_of(merge, chunk),
		.time = chunk->first_time,
		.text = "",
		.gap = { NRM_GAP_DAMAGED, chunk->instructions },
	};
	if (nrm_source_judge(merge->source, chunk, open->decoded.state)) {
		open->events = nrm_input_over(open->decoded.events.data, open->decoded.events.size);
		load_event(open);
	}
	nrm_bytes_append(&merge->heap, &open, sizeof(open));
	sift_up(merge);
	if (open->decoded.state == NRM_CHUNK_NO_MEMORY)
		return nrm_dictionary_memory_error(merge->dictionary, merge->source);
	if (merge->open_bytes > NRM_MAX_OPEN_CHUNK_BYTES)
		return nrm_error_new(
			"merging the threads of %s needs more than %llu MiB, which is past the limit; read one thread at a time",
			merge->source->path, NRM_MAX_OPEN_CHUNK_BYTES >> 20);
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

	return earlier(next->first_time, next, top->event.time, top->decoded.chunk);
}

struct nrm_error *nrm_merge_next(struct nrm_merge *merge, const struct nrm_event **ret)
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
