// SPDX-License-Identifier: MIT
/*
 * What the Python package cannot do at speed by calling libnrm itself: turning a walk into columns.
 * pitrace/_native.py mirrors these structures.
 */
#include <nrm_replay.h>
#include <string.h>

#include "symbols/names.h"

struct event_row {
	uint64_t index; /* The instructions of the batch before it. */
	uint64_t time;
	uint32_t kind, task;
	uint64_t text; /* Its offset in the batch's texts. */
	uint64_t numbers[NRM_EVENT_NUMBERS];
};

struct site_row {
	uint64_t module_address;
	uint32_t function;
	uint8_t length, flow, category, kernel;
	uint8_t bytes[NRM_MAX_INSN_BYTES + 1];
};

/* The caller's arrays. `stack` and the accesses' may be NULL. */
struct columns {
	uint64_t room, access_room, event_room, text_room;
	uint64_t count, access_count, event_count, text_size;
	uint64_t position;
	uint64_t *address;
	uint32_t *site, *task, *stack;
	uint8_t *taken;
	uint32_t *access_instruction;
	uint64_t *access_address, *access_size;
	uint8_t *access_write;
	struct event_row *events;
	char *texts;
};

/* How much of the walk's last batch has been handed out. Starts as zero. */
struct progress {
	const struct nrm_batch *batch;
	uint64_t block, span, position;
};

NRM_API char *pitrace_demangle(void *context, const char *name, bool with_parameters);
NRM_API uint32_t pitrace_sites(struct nrm_replay *replay, uint32_t first, uint32_t room,
			       struct site_row *rows);
NRM_API struct nrm_error *pitrace_fill(struct nrm_walk *walk, struct progress *progress,
				       struct columns *columns);

char *pitrace_demangle(void *context G_GNUC_UNUSED, const char *name, bool with_parameters)
{
	return name_demangle(name, with_parameters);
}

/* Returns how many sites there were, from the id `first` on. */
uint32_t pitrace_sites(struct nrm_replay *replay, uint32_t first, uint32_t room,
		       struct site_row *rows)
{
	const struct nrm_site *site;
	uint32_t count = 0;

	for (; count < room && (site = nrm_replay_site(replay, first + count)); count++) {
		rows[count] = (struct site_row){
			.module_address = site->module_address,
			.function = site->function->id,
			.length = site->facts.length,
			.flow = site->facts.flow,
			.category = site->facts.category,
			.kernel = !!(site->function->flags & NRM_FUNCTION_KERNEL),
		};
		memcpy(rows[count].bytes, site->bytes, site->facts.length);
	}
	return count;
}

static void add_accesses(struct columns *columns, const struct nrm_executed_block *block)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	uint64_t at = columns->access_count;

	for (uint32_t i = 0; i < block->code->insn_count; i++) {
		unsigned int count = nrm_executed_accesses(block, i, accesses);

		for (unsigned int j = 0; j < count; j++, at++) {
			columns->access_instruction[at] = columns->count + i;
			columns->access_address[at] = accesses[j].address;
			columns->access_size[at] = accesses[j].size;
			columns->access_write[at] = accesses[j].write;
		}
	}
	columns->access_count = at;
}

/* False when there is no room for it. */
static bool add_block(struct columns *columns, struct progress *progress)
{
	const struct nrm_batch *batch = progress->batch;
	const struct nrm_executed_block block = batch->blocks[progress->block];
	const uint32_t count = block.code->insn_count, task = batch->event->task->id;
	const uint64_t first = columns->count;
	uint64_t *restrict addresses = columns->address + first;
	uint32_t *restrict sites = columns->site + first, *restrict tasks = columns->task + first;
	uint8_t *restrict taken = columns->taken + first;

	if (first + count > columns->room ||
	    columns->access_count + (uint64_t)count * NRM_MAX_INSN_ACCESSES > columns->access_room)
		return false;
	for (uint32_t i = 0; i < count; i++) {
		const struct nrm_site *site = block.code->sites[i];

		addresses[i] = site->address + block.shift;
		sites[i] = site->id;
		tasks[i] = task;
		taken[i] = site->facts.flow &&
			   nrm_branch_is_taken(site, nrm_executed_successor(&block, i));
	}
	if (columns->access_address && block.code->raw->operand_count)
		add_accesses(columns, &block);
	for (const struct nrm_span *span;
	     progress->span < batch->span_count &&
	     (span = &batch->spans[progress->span])->block == progress->block;
	     progress->span++)
		for (uint32_t i = 0; i < span->count; i++)
			columns->stack[first + span->first + i] = span->node;
	columns->count += count;
	progress->position += count;
	return true;
}

static bool add_event(struct columns *columns, const struct nrm_event *event)
{
	size_t text_size = strlen(event->text) + 1;
	struct event_row *row = &columns->events[columns->event_count];

	if (columns->event_count == columns->event_room ||
	    columns->text_size + text_size > columns->text_room)
		return false;
	*row = (struct event_row){ .index = columns->count,
				   .time = event->time,
				   .kind = event->kind,
				   .task = event->task->id,
				   .text = columns->text_size };
	memcpy(row->numbers, event->numbers, sizeof(row->numbers));
	memcpy(columns->texts + columns->text_size, event->text, text_size);
	columns->text_size += text_size;
	columns->event_count++;
	return true;
}

/* Fills the columns as far as they or the walk go. At the walk's end progress->batch is NULL. */
struct nrm_error *pitrace_fill(struct nrm_walk *walk, struct progress *progress,
			       struct columns *columns)
{
	for (;;) {
		const struct nrm_batch *batch = progress->batch;

		if (!batch) {
			struct nrm_error *error = nrm_walk_next(walk, &batch);

			if (error || !batch)
				return error;
			if (!batch->event)
				continue;
			*progress =
				(struct progress){ batch, 0, 0,
						   batch->block_count ? batch->position
								      : batch->event->position };
		}
		if (!columns->count && !columns->event_count)
			columns->position = progress->position;
		for (; progress->block < batch->block_count; progress->block++)
			if (!add_block(columns, progress))
				return NULL;
		if (batch->event->kind != NRM_EVENT_RUN && !add_event(columns, batch->event))
			return NULL;
		progress->batch = NULL;
	}
}
