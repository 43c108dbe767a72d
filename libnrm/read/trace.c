// SPDX-License-Identifier: MIT
#include "libnrm/read/trace.h"

#include <stdlib.h>

#include "libnrm/read/blocks.h"

typedef const struct nrm_chunk *chunk_pointer;

static int compare_starts(const void *left, const void *right)
{
	chunk_pointer a = *(const chunk_pointer *)left, b = *(const chunk_pointer *)right;

	return a == b ? 0 : nrm_earlier(a->first_time, a, b->first_time, b) ? -1 : 1;
}

void nrm_chunks_sort(const struct nrm_chunk **chunks, size_t count)
{
	if (count)
		qsort(chunks, count, sizeof(*chunks), compare_starts);
}

/* Lists an events chunk, and adds it to the totals of the header and of its task. */
static void add_chunk(struct nrm_trace *trace, chunk_pointer chunk)
{
	struct nrm_task *task =
		nrm_dictionary_find(&trace->dictionary, NRM_DEFINE_TASK, chunk->task);
	struct nrm_info *info = &trace->dictionary.info;

	if (!task) {
		nrm_damage_note(&trace->source.damage, chunk->offset,
				"a chunk's thread is not defined");
		return;
	}
	task->instructions += chunk->instructions;
	info->instructions += chunk->instructions;
	if (chunk->last_time > info->end_time)
		info->end_time = chunk->last_time;
	if (chunk->first_time < info->start_time) {
		info->start_realtime -= info->start_time - chunk->first_time;
		info->start_time = chunk->first_time;
	}
	nrm_bytes_append(&trace->by_time, &chunk, sizeof(chunk));
}

static bool group_by_task(struct nrm_trace *trace)
{
	const chunk_pointer *chunks = NRM_ITEMS(trace->by_time, chunk_pointer);
	size_t count = NRM_ITEM_COUNT(trace->by_time, chunk_pointer);
	uint32_t tasks = trace->dictionary.info.tasks;
	uint32_t *ends = trace->task_ends = calloc(tasks + 2, sizeof(*ends));

	trace->by_task = calloc(count + 1, sizeof(*trace->by_task));
	if (!ends || !trace->by_task)
		return false;
	/* Each entry is first where its task starts, and moves to the end as the task is filled. */
	for (size_t i = 0; i < count; i++)
		ends[chunks[i]->task + 1]++;
	for (uint32_t id = 1; id <= tasks; id++)
		ends[id] += ends[id - 1];
	for (size_t i = 0; i < count; i++)
		trace->by_task[ends[chunks[i]->task]++] = chunks[i];
	return true;
}

static struct nrm_error *load(struct nrm_trace *trace, const char *path)
{
	NRM_TRY(nrm_source_open(&trace->source, path));
	NRM_TRY(nrm_dictionary_load(&trace->dictionary, &trace->source));
	chunk_pointer chunks = NRM_ITEMS(trace->source.chunks, struct nrm_chunk);

	trace->dictionary.info.end_time = trace->dictionary.info.start_time;
	for (size_t i = 0; i < NRM_ITEM_COUNT(trace->source.chunks, struct nrm_chunk); i++)
		if (chunks[i].kind == NRM_CHUNK_EVENTS)
			add_chunk(trace, &chunks[i]);
	nrm_chunks_sort(NRM_ITEMS(trace->by_time, chunk_pointer),
			NRM_ITEM_COUNT(trace->by_time, chunk_pointer));
	return !trace->by_time.failed && group_by_task(trace) ? NULL : nrm_error_no_memory();
}

struct nrm_error *nrm_trace_open(const char *path, struct nrm_trace **ret)
{
	struct nrm_trace *trace = calloc(1, sizeof(*trace));

	if (!trace)
		return nrm_error_no_memory();
	struct nrm_error *error = load(trace, path);

	if (error)
		nrm_trace_close(trace);
	else
		*ret = trace;
	return error;
}

void nrm_trace_close(struct nrm_trace *trace)
{
	if (!trace)
		return;
	nrm_dictionary_free(&trace->dictionary);
	nrm_source_close(&trace->source);
	nrm_bytes_free(&trace->by_time);
	free(trace->by_task);
	free(trace->task_ends);
	free(trace);
}

const struct nrm_chunk *const *nrm_trace_chunks(const struct nrm_trace *trace, uint32_t task,
						size_t *count)
{
	*count = trace->task_ends[task] - trace->task_ends[task - 1];
	return trace->by_task + trace->task_ends[task - 1];
}

const struct nrm_info *nrm_trace_info(const struct nrm_trace *trace)
{
	return &trace->dictionary.info;
}

const char *nrm_trace_property(const struct nrm_trace *trace, const char *key)
{
	return nrm_dictionary_property(&trace->dictionary, key);
}

const char *nrm_trace_damage(const struct nrm_trace *trace)
{
	return trace->source.damage.text[0] ? trace->source.damage.text : NULL;
}

const struct nrm_task *nrm_trace_task(const struct nrm_trace *trace, uint32_t id)
{
	return nrm_dictionary_find(&trace->dictionary, NRM_DEFINE_TASK, id);
}

const struct nrm_module *nrm_trace_module(const struct nrm_trace *trace, uint32_t id)
{
	return nrm_dictionary_find(&trace->dictionary, NRM_DEFINE_MODULE, id);
}

const struct nrm_mapping *nrm_trace_mapping(const struct nrm_trace *trace, uint32_t id)
{
	return nrm_dictionary_find(&trace->dictionary, NRM_DEFINE_MAPPING, id);
}

const struct nrm_symbol *nrm_trace_symbol(const struct nrm_trace *trace, uint32_t id)
{
	return nrm_dictionary_find(&trace->dictionary, NRM_DEFINE_SYMBOL, id);
}

const struct nrm_frame *nrm_trace_frame(const struct nrm_trace *trace, uint32_t id)
{
	return nrm_dictionary_find(&trace->dictionary, NRM_DEFINE_FRAME, id);
}

const struct nrm_block *nrm_trace_block(const struct nrm_trace *trace, uint32_t id)
{
	return nrm_blocks_get(&trace->dictionary, id);
}

const struct nrm_symbol *nrm_trace_symbol_at(const struct nrm_trace *trace, uint32_t mapping,
					     uint64_t address)
{
	const struct nrm_mapping *found = nrm_trace_mapping(trace, mapping);

	if (!found)
		return NULL;
	return nrm_dictionary_symbol_at(&trace->dictionary, found->module, address - found->bias);
}

struct nrm_placement nrm_trace_placement(const struct nrm_trace *trace, const struct nrm_task *task,
					 uint32_t home)
{
	uint32_t mapping = nrm_dictionary_placed(&trace->dictionary, task->space, home);

	if (mapping == home)
		return (struct nrm_placement){ home, 0 };
	return (struct nrm_placement){ mapping, nrm_trace_mapping(trace, mapping)->start -
							nrm_trace_mapping(trace, home)->start };
}
