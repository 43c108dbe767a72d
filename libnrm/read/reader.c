// SPDX-License-Identifier: MIT
/* The simple reader: a cursor whose runs hold only whole blocks, at their real addresses. */
#include <stdlib.h>

#include "libnrm/operands.h"
#include "libnrm/read/blocks.h"
#include "libnrm/read/trace.h"

#define RECENT_COPIES 16384

/* What tells a copy of a block from the others. */
struct copy_key {
	uint32_t block, mapping, first, count;
};

struct recent_copy {
	uint32_t block, space, id;
};

struct nrm_reader {
	struct nrm_trace *trace;
	struct nrm_cursor *cursor;
	bool selected;

	/* Blocks that were moved or cut. Their ids follow those of the trace. */
	struct nrm_bytes copies;
	struct nrm_intern copy_ids;
	struct nrm_arena arena;
	struct recent_copy recent[RECENT_COPIES];
	struct nrm_bytes run_blocks;
	struct nrm_event event;

	/* A run whose blocks hold registers is handed out an instruction and a register at a time.
	 */
	struct nrm_event rest;
	struct nrm_value values[NRM_MAX_INSN_EFFECTS];
	unsigned int value_count, next_value;
	uint32_t single_block;

	/* For nrm_reader_next_insn(). */
	struct nrm_event run;
	struct nrm_executed executed;
	uint32_t next_insn;
};

struct nrm_error *nrm_reader_open(const char *path, struct nrm_reader **ret)
{
	/* Nothing is decoded until it is known what the caller wants. */
	static const struct nrm_selection idle = { .no_threads = true };
	struct nrm_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return nrm_error_no_memory();
	struct nrm_error *error = nrm_trace_open(path, &reader->trace);

	if (!error)
		error = nrm_cursor_open(reader->trace, &idle, &reader->cursor);
	if (error) {
		nrm_reader_close(reader);
		return error;
	}
	nrm_arena_init(&reader->arena, reader->trace->source.size);
	*ret = reader;
	return NULL;
}

void nrm_reader_close(struct nrm_reader *reader)
{
	if (!reader)
		return;
	nrm_cursor_close(reader->cursor);
	nrm_trace_close(reader->trace);
	nrm_bytes_free(&reader->copies);
	nrm_intern_free(&reader->copy_ids);
	nrm_arena_free(&reader->arena);
	nrm_bytes_free(&reader->run_blocks);
	free(reader);
}

const struct nrm_trace *nrm_reader_trace(const struct nrm_reader *reader)
{
	return reader->trace;
}

const struct nrm_info *nrm_reader_info(const struct nrm_reader *reader)
{
	return nrm_trace_info(reader->trace);
}

const char *nrm_reader_property(const struct nrm_reader *reader, const char *key)
{
	return nrm_trace_property(reader->trace, key);
}

const char *nrm_reader_damage(const struct nrm_reader *reader)
{
	return nrm_cursor_damage(reader->cursor);
}

const struct nrm_task *nrm_reader_task(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_trace_task(reader->trace, id);
}

const struct nrm_module *nrm_reader_module(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_trace_module(reader->trace, id);
}

const struct nrm_mapping *nrm_reader_mapping(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_trace_mapping(reader->trace, id);
}

const struct nrm_symbol *nrm_reader_symbol(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_trace_symbol(reader->trace, id);
}

const struct nrm_frame *nrm_reader_frame(const struct nrm_reader *reader, uint32_t id)
{
	return nrm_trace_frame(reader->trace, id);
}

const struct nrm_block *nrm_reader_block(const struct nrm_reader *reader, uint32_t id)
{
	const struct nrm_dictionary *dictionary = &reader->trace->dictionary;

	if (id <= dictionary->info.blocks)
		return nrm_blocks_get(dictionary, id);
	size_t copy = id - dictionary->info.blocks - 1;

	return copy < NRM_ITEM_COUNT(reader->copies, void *)
		       ? NRM_ITEMS(reader->copies, const struct nrm_block *)[copy]
		       : NULL;
}

const struct nrm_symbol *nrm_reader_symbol_at(const struct nrm_reader *reader, uint32_t mapping,
					      uint64_t address)
{
	return nrm_trace_symbol_at(reader->trace, mapping, address);
}

struct nrm_error *nrm_reader_select(struct nrm_reader *reader, int32_t tid, uint64_t skip,
				    uint64_t count)
{
	reader->selected = true;
	reader->rest.run.instructions = reader->value_count = 0;
	reader->run.run.block_count = reader->next_insn = 0;
	return nrm_cursor_select(
		reader->cursor,
		&(struct nrm_selection){ .tid = tid, .skip = skip, .count = count });
}

static void move_block(struct nrm_arena *arena, struct nrm_block *block,
		       struct nrm_placement placement)
{
	struct nrm_insn *insns =
		nrm_arena_keep(arena, block->insns, block->insn_count * sizeof(*insns));
	struct nrm_operand *operands =
		nrm_arena_keep(arena, block->operands, block->operand_count * sizeof(*operands));

	if (!insns || !operands)
		return;
	for (uint32_t i = 0; i < block->insn_count; i++)
		insns[i].address += placement.shift;
	for (uint32_t i = 0; i < block->operand_count; i++)
		if (operands[i].flags & NRM_OPERAND_RELATIVE)
			operands[i].displacement =
				(int64_t)(operands[i].displacement + placement.shift);
	block->mapping = placement.mapping;
	block->insns = insns;
	block->operands = operands;
}

/* The id of `count` instructions of a block as the task ran them; 0 when memory has run out. */
static uint32_t copy_block(struct nrm_reader *reader, const struct nrm_task *task,
			   const struct nrm_block *block, uint32_t first, uint32_t count)
{
	struct nrm_placement placement = nrm_trace_placement(reader->trace, task, block->mapping);
	const struct copy_key key = { block->id, placement.mapping, first, count };
	struct nrm_block copy = *block;

	if (placement.mapping == block->mapping && count == block->insn_count)
		return block->id;
	uint32_t *id = nrm_intern(&reader->copy_ids, &key, sizeof(key));

	if (!id || *id)
		return id ? *id : 0;
	copy.id = nrm_reader_info(reader)->blocks + NRM_ITEM_COUNT(reader->copies, void *) + 1;
	if (placement.mapping != block->mapping)
		move_block(&reader->arena, &copy, placement);
	nrm_block_cut(&reader->arena, &copy, first, count);
	const struct nrm_block *kept = nrm_arena_keep(&reader->arena, &copy, sizeof(copy));

	if (reader->arena.failed)
		return 0;
	nrm_bytes_append(&reader->copies, &kept, sizeof(kept));
	return *id = reader->copies.failed ? 0 : copy.id;
}

static uint32_t placed_block(struct nrm_reader *reader, const struct nrm_task *task, uint32_t id)
{
	struct recent_copy *recent = &reader->recent[id % RECENT_COPIES];

	if (recent->block != id || recent->space != task->space) {
		const struct nrm_block *block = nrm_trace_block(reader->trace, id);

		*recent = (struct recent_copy){
			id, task->space, copy_block(reader, task, block, 0, block->insn_count)
		};
	}
	return recent->id;
}

static bool copy_run(struct nrm_reader *reader, const struct nrm_event *run,
		     const struct nrm_block *cut)
{
	uint32_t *ids =
		(void *)nrm_bytes_reserve(&reader->run_blocks, run->run.block_count * sizeof(*ids));

	reader->event = *run;
	reader->event.run.blocks = ids;
	reader->event.run.first = 0;
	for (uint64_t i = 0; ids && i < run->run.block_count; i++) {
		ids[i] = cut ? copy_block(reader, run->task, cut, run->run.first,
					  run->run.instructions)
			     : placed_block(reader, run->task, run->run.blocks[i]);
		if (!ids[i])
			return false;
	}
	return ids;
}

static bool take_register(struct nrm_reader *reader)
{
	while (reader->next_value < reader->value_count) {
		const struct nrm_value *value = &reader->values[reader->next_value++];

		if (value->access.size)
			continue;
		reader->event.position = reader->rest.position;
		nrm_value_as_event(value, &reader->event);
		return true;
	}
	return false;
}

static struct nrm_error *take_instruction(struct nrm_reader *reader, const struct nrm_event **ret)
{
	struct nrm_event *rest = &reader->rest;
	const struct nrm_block *block = nrm_trace_block(reader->trace, *rest->run.blocks);

	reader->single_block = copy_block(reader, rest->task, block, rest->run.first, 1);
	if (!reader->single_block)
		return nrm_arena_error(&reader->arena, reader->trace->source.path);
	reader->value_count = nrm_insn_values(
		block, &block->insns[rest->run.first], rest->run.values,
		nrm_trace_placement(reader->trace, rest->task, block->mapping).shift,
		reader->values);
	reader->next_value = 0;
	reader->event = *rest;
	reader->event.run.blocks = &reader->single_block;
	reader->event.run.block_count = reader->event.run.instructions = 1;
	reader->event.run.first = 0;
	rest->position++;
	rest->run.instructions--;
	if (++rest->run.first == block->insn_count) {
		rest->run.first = 0;
		rest->run.blocks++;
		rest->run.values += block->value_count;
	}
	*ret = &reader->event;
	return NULL;
}

struct nrm_error *nrm_reader_next(struct nrm_reader *reader, const struct nrm_event **ret)
{
	const struct nrm_event *event;

	*ret = NULL;
	if (!reader->selected)
		NRM_TRY(nrm_reader_select(reader, 0, 0, NRM_ALL));
	if (take_register(reader)) {
		*ret = &reader->event;
		return NULL;
	}
	if (reader->rest.run.instructions)
		return take_instruction(reader, ret);
	NRM_TRY(nrm_cursor_next(reader->cursor, &event));
	if (event && event->kind == NRM_EVENT_RUN &&
	    nrm_reader_info(reader)->capabilities & NRM_CAP_REGISTERS) {
		reader->rest = *event;
		return take_instruction(reader, ret);
	}
	if (event && event->kind == NRM_EVENT_RUN) {
		const struct nrm_block *first = nrm_trace_block(reader->trace, *event->run.blocks);
		bool is_cut = event->run.instructions < first->insn_count;

		if (is_cut || event->task->space) {
			if (!copy_run(reader, event, is_cut ? first : NULL))
				return nrm_arena_error(&reader->arena, reader->trace->source.path);
			event = &reader->event;
		}
	}
	*ret = event;
	return NULL;
}

struct nrm_error *nrm_reader_next_insn(struct nrm_reader *reader, const struct nrm_executed **ret)
{
	struct nrm_executed *executed = &reader->executed;
	struct nrm_event *run = &reader->run;

	*ret = NULL;
	while (!run->run.block_count) {
		const struct nrm_event *event;

		NRM_TRY(nrm_reader_next(reader, &event));
		if (!event)
			return NULL;
		if (event->kind == NRM_EVENT_RUN)
			*run = *event;
	}
	if (!reader->next_insn) {
		executed->task = run->task;
		executed->block = nrm_reader_block(reader, *run->run.blocks);
	}
	executed->insn = &executed->block->insns[reader->next_insn++];
	executed->access_count = nrm_insn_accesses(executed->block, executed->insn, run->run.values,
						   executed->accesses);
	if (reader->next_insn == executed->block->insn_count) {
		reader->next_insn = 0;
		run->run.blocks++;
		run->run.block_count--;
		run->run.values += executed->block->value_count;
	}
	*ret = executed;
	return NULL;
}
