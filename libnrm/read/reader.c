// SPDX-License-Identifier: MIT
/* The public reader: it cuts the merged events to the selection. */
#include <stdlib.h>

#include "libnrm/read/blocks.h"
#include "libnrm/read/merge.h"

struct nrm_reader {
	struct nrm_source source;
	struct nrm_dictionary dictionary;
	struct nrm_merge merge;
	bool selected;

	uint64_t position;
	uint64_t start, end; /* Of the selection. */
	struct nrm_event rest; /* What is left of a run, */
	uint32_t used_insns; /* less this many instructions of its first block. */
	uint32_t part_id;
	struct nrm_event event;

	/* For nrm_reader_next_insn(). */
	struct nrm_executed executed;
	uint32_t next_insn;
};

struct nrm_error *nrm_reader_open(const char *path, struct nrm_reader **ret)
{
	struct nrm_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return nrm_error_no_memory();
	struct nrm_error *error = nrm_source_open(&reader->source, path);

	if (!error)
		error = nrm_dictionary_load(&reader->dictionary, &reader->source);
	if (!error)
		error = nrm_merge_init(&reader->merge, &reader->source, &reader->dictionary);
	if (error) {
		nrm_reader_close(reader);
		return error;
	}
	*ret = reader;
	return NULL;
}

void nrm_reader_close(struct nrm_reader *reader)
{
	if (!reader)
		return;
	nrm_merge_deinit(&reader->merge);
	nrm_dictionary_free(&reader->dictionary);
	nrm_source_close(&reader->source);
	free(reader);
}

const struct nrm_info *nrm_reader_info(const struct nrm_reader *reader)
{
	return &reader->dictionary.info;
}

const char *nrm_reader_property(const struct nrm_reader *reader, const char *key)
{
	return nrm_dictionary_property(&reader->dictionary, key);
}

const char *nrm_reader_damage(const struct nrm_reader *reader)
{
	return reader->source.damage[0] ? reader->source.damage : NULL;
}

const struct nrm_task *nrm_reader_task(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_dictionary_find(&reader->dictionary, NRM_DEFINE_TASK, id);
}

const struct nrm_module *nrm_reader_module(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_dictionary_find(&reader->dictionary, NRM_DEFINE_MODULE, id);
}

const struct nrm_mapping *nrm_reader_mapping(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_dictionary_find(&reader->dictionary, NRM_DEFINE_MAPPING, id);
}

const struct nrm_symbol *nrm_reader_symbol(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_dictionary_find(&reader->dictionary, NRM_DEFINE_SYMBOL, id);
}

const struct nrm_frame *nrm_reader_frame(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_dictionary_find(&reader->dictionary, NRM_DEFINE_FRAME, id);
}

const struct nrm_block *nrm_reader_block(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_blocks_get(reader->merge.dictionary, id);
}

const struct nrm_symbol *nrm_reader_symbol_at(const struct nrm_reader *reader, uint32_t mapping,
					      uint64_t address)
{
	const struct nrm_mapping *found = nrm_reader_mapping(reader, mapping);

	if (!found)
		return NULL;
	return nrm_dictionary_symbol_at(&reader->dictionary, found->module, address - found->bias);
}

struct nrm_error *nrm_reader_select(struct nrm_reader *reader, int32_t tid, uint64_t skip,
				    uint64_t count)
{
	reader->selected = true;
	reader->start = skip;
	reader->end = count < NRM_ALL - skip ? skip + count : NRM_ALL;
	reader->rest = reader->event = (struct nrm_event){ 0 };
	reader->used_insns = reader->next_insn = 0;
	return nrm_merge_seek(&reader->merge, tid, skip, &reader->position);
}

static void move_past_block(struct nrm_event *run, const struct nrm_block *block)
{
	run->run.blocks++;
	run->run.block_count--;
	run->run.values += block->value_count;
}

static void spend(struct nrm_reader *reader, uint64_t instructions)
{
	reader->position += instructions;
	reader->rest.run.instructions -= instructions;
}

/* Takes the whole blocks at the start of the rest that hold at most `most` instructions. */
static void take_blocks(struct nrm_reader *reader, uint64_t most)
{
	struct nrm_event *rest = &reader->rest, *event = &reader->event;

	if (rest->run.instructions <= most) {
		rest->run.block_count = 0;
	} else {
		event->run.instructions = 0;
		for (;;) {
			const struct nrm_block *block = nrm_reader_block(reader, *rest->run.blocks);

			if (block->insn_count > most - event->run.instructions)
				break;
			event->run.instructions += block->insn_count;
			move_past_block(rest, block);
		}
		event->run.block_count -= rest->run.block_count;
	}
	spend(reader, event->run.instructions);
}

/* Makes reader->event the start of the rest, with between 1 and `most` instructions. */
static struct nrm_error *take_run(struct nrm_reader *reader, uint64_t most)
{
	const struct nrm_block *block = nrm_reader_block(reader, *reader->rest.run.blocks);
	uint32_t left = block->insn_count - reader->used_insns;

	reader->event = reader->rest;
	reader->event.position = reader->position;
	if (!reader->used_insns && left <= most) {
		take_blocks(reader, most);
		return NULL;
	}
	uint32_t count = left < most ? left : most;
	const struct nrm_block *part =
		nrm_blocks_part(&reader->dictionary, block, reader->used_insns, count);

	if (!part)
		return nrm_dictionary_memory_error(&reader->dictionary, &reader->source);
	reader->part_id = part->id;
	reader->event.run.blocks = &reader->part_id;
	reader->event.run.block_count = 1;
	reader->event.run.instructions = count;
	reader->used_insns = count == left ? 0 : reader->used_insns + count;
	if (count == left)
		move_past_block(&reader->rest, block);
	spend(reader, count);
	return NULL;
}

/* An event belongs with the instruction before it, so adjacent selections share none. */
static bool take_other(struct nrm_reader *reader, const struct nrm_event *event)
{
	reader->event = *event;
	reader->event.position = reader->position;
	if (event->kind == NRM_EVENT_GAP && event->gap.reason == NRM_GAP_DAMAGED)
		reader->position += event->gap.count;
	return !reader->start || reader->position > reader->start;
}

struct nrm_error *nrm_reader_next(struct nrm_reader *reader, const struct nrm_event **ret)
{
	*ret = NULL;
	if (!reader->selected)
		NRM_TRY(nrm_reader_select(reader, 0, 0, NRM_ALL));
	for (;;) {
		const struct nrm_event *event;

		if (reader->rest.run.block_count) {
			bool skipping = reader->position < reader->start;

			if (!skipping && reader->position >= reader->end)
				return NULL;
			NRM_TRY(take_run(reader, (skipping ? reader->start : reader->end) -
							 reader->position));
			if (skipping)
				continue;
			break;
		}
		NRM_TRY(nrm_merge_next(&reader->merge, &event));
		if (!event)
			return NULL;
		if (event->kind == NRM_EVENT_RUN)
			reader->rest = *event;
		else if (take_other(reader, event))
			break;
	}
	*ret = &reader->event;
	return NULL;
}

struct nrm_error *nrm_reader_next_insn(struct nrm_reader *reader, const struct nrm_executed **ret)
{
	struct nrm_executed *executed = &reader->executed;
	struct nrm_event *run = &reader->event;

	*ret = NULL;
	while (run->kind != NRM_EVENT_RUN || !run->run.block_count) {
		const struct nrm_event *event;

		NRM_TRY(nrm_reader_next(reader, &event));
		if (!event) {
			run->kind = 0;
			return NULL;
		}
	}
	executed->task = run->task;
	executed->block = nrm_reader_block(reader, *run->run.blocks);
	executed->insn = &executed->block->insns[reader->next_insn++];
	executed->access_count = nrm_insn_accesses(executed->block, executed->insn, run->run.values,
						   executed->accesses);
	if (reader->next_insn == executed->block->insn_count) {
		reader->next_insn = 0;
		move_past_block(run, executed->block);
	}
	*ret = executed;
	return NULL;
}
