// SPDX-License-Identifier: MIT
/* Keeps the chunks that were last used, and finds a task's instructions in them. */
#include "libnrm/inspect/inspector.h"

#define MOST_RESIDENT_BYTES (128U << 20)

static void list_pages(struct nrm_inspector *inspector, const struct nrm_task *task)
{
	size_t count;
	const struct nrm_chunk *const *chunks =
		nrm_trace_chunks(inspector->trace, task->id, &count);
	struct page *pages = nrm_pages_of(inspector, task, &count);
	uint64_t start = 0;

	for (size_t i = 0; i < count; start += chunks[i++]->instructions)
		pages[i] = (struct page){
			.chunk = chunks[i],
			.task = task,
			.start = start,
			.next_time =
				i + 1 < count ? chunks[i + 1]->first_time : chunks[i]->last_time,
		};
}

/* A pid's first thread gets a new task at an exec. A mark's task has no instructions. */
static void group_processes(struct nrm_inspector *inspector)
{
	struct nrm_intern latest = { 0 };

	for (uint32_t id = 1; id <= inspector->info->tasks; id++) {
		const struct nrm_task *task = nrm_trace_task(inspector->trace, id);
		uint32_t *first = nrm_must(nrm_intern(&latest, &task->pid, sizeof(task->pid)));

		if (!*first || (task->tid == task->pid && task->instructions &&
				nrm_trace_task(inspector->trace, *first)->tid == task->pid))
			*first = id;
		inspector->processes[id] = *first;
		list_pages(inspector, task);
	}
	nrm_intern_free(&latest);
}

struct nrm_inspector *nrm_inspector_new(const struct nrm_trace *trace)
{
	struct nrm_inspector *inspector = NEW(struct nrm_inspector, 1);

	inspector->trace = trace;
	inspector->info = nrm_trace_info(trace);
	inspector->damage = trace->source.damage;
	inspector->decoder = nrm_must(nrm_decoder_new(&trace->source, &trace->dictionary));
	inspector->pages = NEW(struct page, NRM_ITEM_COUNT(trace->by_time, void *) + 1);
	inspector->processes = NEW(uint32_t, inspector->info->tasks + 1);
	inspector->blocks = NEW(struct block_facts, inspector->info->blocks + 1);
	group_processes(inspector);
	return inspector;
}

static void evict_oldest(struct nrm_inspector *inspector)
{
	struct page **resident = NRM_ITEMS(inspector->resident, struct page *), **oldest = resident;
	size_t count = NRM_ITEM_COUNT(inspector->resident, struct page *);

	for (size_t i = 1; i < count; i++)
		if (resident[i]->last_used < (*oldest)->last_used)
			oldest = &resident[i];
	struct loaded *loaded = (*oldest)->loaded;

	(*oldest)->loaded = NULL;
	*oldest = resident[count - 1];
	inspector->resident.size -= sizeof(void *);
	inspector->resident_bytes -= loaded->bytes;
	nrm_decoded_free(&inspector->spare);
	inspector->spare = loaded->decoded;
	nrm_bytes_free(&loaded->events);
	free(loaded);
}

void nrm_inspector_free(struct nrm_inspector *inspector)
{
	if (!inspector)
		return;
	nrm_decoder_free(inspector->decoder);
	while (inspector->resident.size)
		evict_oldest(inspector);
	for (size_t i = 0; i < NRM_ITEM_COUNT(inspector->trace->by_time, void *); i++) {
		free(inspector->pages[i].stored_words);
		free(inspector->pages[i].loaded_words);
	}
	for (uint32_t id = 1; id <= inspector->info->blocks; id++) {
		free(inspector->blocks[id].sites);
		free(inspector->blocks[id].meanings);
	}
	nrm_decoded_free(&inspector->spare);
	nrm_bytes_free(&inspector->resident);
	free(inspector->pages);
	free(inspector->processes);
	free(inspector->blocks);
	free(inspector);
}

const char *nrm_inspector_damage(const struct nrm_inspector *inspector)
{
	return inspector->damage.text[0] ? inspector->damage.text : NULL;
}

bool nrm_same_process(struct nrm_inspector *inspector, const struct nrm_task *a,
		      const struct nrm_task *b)
{
	return inspector->processes[a->id] == inspector->processes[b->id];
}

static void list_events(struct loaded *loaded, struct nrm_event event)
{
	struct nrm_event_input in =
		nrm_events_over(&loaded->decoded.events, &loaded->decoded.times);
	struct nrm_run_place place = { 0 };

	while (nrm_input_more(&in.events)) {
		nrm_decoded_next(&loaded->decoded, &in, &place, &event);
		*APPEND(&loaded->events, struct nrm_event) = event;
		event.position += event.kind == NRM_EVENT_RUN ? event.run.instructions : 0;
	}
}

const struct loaded *nrm_page_take(struct nrm_inspector *inspector, struct page *page)
{
	/* Many small chunks count for more than they take, since eviction searches them all. */
	const size_t least_bytes = MOST_RESIDENT_BYTES / 256;
	const struct nrm_event gap = {
		.kind = NRM_EVENT_GAP,
		.task = page->task,
		.time = page->chunk->first_time,
		.position = page->start,
		.text = "",
		.gap = { NRM_GAP_DAMAGED, page->chunk->instructions },
	};

	while (inspector->resident_bytes > MOST_RESIDENT_BYTES)
		evict_oldest(inspector);
	struct loaded *loaded = page->loaded = NEW(struct loaded, 1);

	loaded->decoded = inspector->spare;
	inspector->spare = (struct nrm_decoded){ 0 };
	nrm_decoder_take(inspector->decoder, &loaded->decoded);
	if (loaded->decoded.state == NRM_CHUNK_NO_MEMORY)
		nrm_out_of_memory();
	if (nrm_damage_judge(&inspector->damage, page->chunk, loaded->decoded.state))
		list_events(loaded, gap);
	else
		*APPEND(&loaded->events, struct nrm_event) = gap;
	loaded->bytes = least_bytes + loaded->events.capacity + nrm_decoded_bytes(&loaded->decoded);
	inspector->resident_bytes += loaded->bytes;
	*APPEND(&inspector->resident, struct page *) = page;
	page->last_used = ++inspector->clock;
	return loaded;
}

const struct loaded *nrm_page_load(struct nrm_inspector *inspector, struct page *page)
{
	page->last_used = ++inspector->clock;
	if (page->loaded)
		return page->loaded;
	nrm_decoder_plan(inspector->decoder, &page->chunk, 1, false);
	return nrm_page_take(inspector, page);
}

const struct x86_meaning *nrm_meaning_of(struct nrm_inspector *inspector,
					 const struct nrm_block *block, const struct nrm_insn *insn)
{
	struct block_facts *facts = &inspector->blocks[block->id];
	struct x86_decoded decoded;

	if (facts->meanings)
		return &facts->meanings[insn - block->insns];
	facts->meanings = NEW(struct x86_meaning, block->insn_count);
	for (uint32_t i = 0; i < block->insn_count; i++) {
		const struct nrm_insn *each = &block->insns[i];

		if (inspector->info->arch == NRM_ARCH_X86_64 &&
		    x86_decode(each->bytes, each->length, &decoded))
			x86_meaning(&decoded, each->address, &facts->meanings[i]);
		else
			facts->meanings[i].written = ~(unsigned __int128)0;
	}
	return &facts->meanings[insn - block->insns];
}

static bool walk_run(struct nrm_inspector *inspector, const struct nrm_event *run, uint64_t first,
		     uint64_t end, const struct walker *walker)
{
	const struct nrm_block_summary *summaries =
		NRM_ITEMS(inspector->trace->dictionary.summaries, struct nrm_block_summary);
	struct nrm_inspected at = { .values = run->run.values };
	const uint32_t *id = run->run.blocks;
	uint64_t index = run->position;

	for (; index + summaries[*id].insns <= first; index += summaries[*id++].insns)
		at.values += NRM_TOKEN_VALUES(summaries[*id].token);
	for (; id < run->run.blocks + run->run.block_count; at.values += at.block->value_count) {
		at.block = nrm_trace_block(inspector->trace, *id++);
		at.placement = nrm_trace_placement(inspector->trace, run->task, at.block->mapping);
		for (uint32_t i = 0; i < at.block->insn_count; i++, index++) {
			at.insn = &at.block->insns[i];
			at.address = at.insn->address + at.placement.shift;
			if (index >= end ||
			    (index >= first && !walker->insn(walker->context, index, &at)))
				return false;
		}
	}
	return true;
}

/* The first of the task's pages that ends at this index or later. */
static size_t find_page(const struct page *pages, size_t count, uint64_t index)
{
	size_t low = 0;

	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (pages[middle].start + pages[middle].chunk->instructions < index)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void nrm_inspect_walk(struct nrm_inspector *inspector, const struct nrm_task *task, uint64_t first,
		      uint64_t end, const struct walker *walker)
{
	size_t count, events;
	struct page *pages = nrm_pages_of(inspector, task, &count);

	for (size_t i = find_page(pages, count, first); i < count && pages[i].start <= end; i++) {
		const struct nrm_event *event =
			nrm_events_of(nrm_page_load(inspector, &pages[i]), &events);

		for (; events-- && event->position <= end; event++) {
			bool is_run = event->kind == NRM_EVENT_RUN;

			if (is_run ? event->position + event->run.instructions <= first
				   : event->position < first)
				continue;
			if ((walker->event && !walker->event(walker->context, event)) ||
			    (is_run && walker->insn &&
			     !walk_run(inspector, event, first, end, walker)))
				return;
		}
	}
}
