// SPDX-License-Identifier: MIT
/* Searches a process's chunks, the nearest in time first, for touches of some addresses. */
#include "libnrm/inspect/inspector.h"
#include "libnrm/operands.h"

#define FILTER_BITS (1U << 18)
#define MOST_FILTER_BYTES (128U << 20)
/* Most searches end this soon, before decoding ahead would pay. */
#define NEAR_PAGES 2

struct scan {
	struct nrm_inspector *inspector;
	const struct sweep *sweep;
	struct nrm_moment moment;
	struct page *page;
	bool loads, stores;
	uint64_t lowest, highest; /* Of all watched bytes. */
	uint64_t *stored_words, *loaded_words; /* Those that this scan fills in, or NULL. */
	struct touch base; /* What the touches of the current event have in common. */
};

static uint32_t word_hash(uint64_t word)
{
	return (word + word / FILTER_BITS * 0x9e3779b1) % FILTER_BITS;
}

static inline void mark(uint64_t *words, uint64_t address, uint64_t size)
{
	uint64_t word = address / 8, count = (address % 8 + size + 7) / 8;

	if (size >= 8ULL * FILTER_BITS)
		memset(words, 0xff, FILTER_BITS / 8);
	else
		for (; count--; word++)
			words[word_hash(word) / 64] |= 1ULL << word_hash(word) % 64;
}

static bool may_hold(const uint64_t *words, const struct nrm_watch *watch)
{
	uint64_t word = watch->address / 8, count = (watch->address % 8 + watch->size + 7) / 8;

	if (!words || watch->size >= 8ULL * FILTER_BITS)
		return true;
	for (; count--; word++)
		if (words[word_hash(word) / 64] >> word_hash(word) % 64 & 1)
			return true;
	return false;
}

static bool may_matter(const struct sweep *sweep, const struct page *page)
{
	if (sweep->search.breakpoint_count || (sweep->wants_doubts && page->has_doubts))
		return true;
	for (size_t i = 0; i < sweep->search.watch_count; i++) {
		const struct nrm_watch *watch = &sweep->search.watches[i];

		if ((watch->stores && may_hold(page->stored_words, watch)) ||
		    (watch->loads && may_hold(page->loaded_words, watch)))
			return true;
	}
	return false;
}

static inline bool is_watched(const struct scan *scan, uint64_t address, uint64_t size, bool store)
{
	if (address > scan->highest || address + size <= scan->lowest)
		return false;
	for (size_t i = 0; i < scan->sweep->search.watch_count; i++) {
		const struct nrm_watch *watch = &scan->sweep->search.watches[i];

		if ((store ? watch->stores : watch->loads) &&
		    (address - watch->address < watch->size || watch->address - address < size))
			return true;
	}
	return false;
}

static bool is_on_wanted_side(const struct scan *scan, const struct nrm_touch *touch)
{
	struct nrm_moment moment = scan->moment, after = touch->after;
	bool before = after.task == moment.task	  ? after.index <= moment.index
		      : after.time != moment.time ? after.time < moment.time
						  : after.task->id < moment.task->id;

	if (touch->kind == NRM_TOUCH_EXECUTION && after.task == moment.task &&
	    after.index == moment.index + 1)
		return false;
	return before == scan->sweep->search.backward;
}

/* Those of one index are ordered by event, and then loads come before stores. */
static struct touch touch_at(const struct scan *scan, enum nrm_touch_kind kind, uint64_t index,
			     uint64_t address, uint64_t size)
{
	struct touch touch = scan->base;

	touch.is.kind = kind;
	touch.is.after.index = index;
	touch.is.address = address;
	touch.is.size = touch.period = size;
	touch.order += kind;
	return touch;
}

static void offer(const struct scan *scan, const struct touch *touch)
{
	if (is_on_wanted_side(scan, &touch->is))
		scan->sweep->visit(scan->sweep->context, touch);
}

/* A `rep movs` has a range to read and one to write. */
static uint64_t source_of_copy(const struct nrm_inspected *at, struct nrm_access to)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];

	if (at->block->operands[at->insn->first_operand].form != NRM_OPERAND_RANGE ||
	    nrm_insn_accesses_at(at->block, at->insn, at->values, at->placement.shift, accesses) !=
		    2 ||
	    accesses[0].write || accesses[0].size != to.size ||
	    to.address - accesses[0].address < to.size ||
	    accesses[0].address - to.address < to.size)
		return 0;
	return accesses[0].address;
}

static void offer_access(const struct scan *scan, struct nrm_inspected at,
			 const struct access_site *site, uint64_t index, struct nrm_access access)
{
	struct touch touch = touch_at(scan, access.write ? NRM_TOUCH_STORE : NRM_TOUCH_LOAD,
				      index + site->insn + 1, access.address, access.size);
	struct nrm_value values[NRM_MAX_INSN_EFFECTS];
	unsigned int count = 0;

	at.insn = &at.block->insns[site->insn];
	if (scan->sweep->wants_data) {
		count = nrm_insn_values(at.block, at.insn, at.values, at.placement.shift, values);
		touch.copied_from = access.write ? source_of_copy(&at, access) : 0;
	}
	for (unsigned int i = 0; i < count; i++) {
		if (values[i].access.size && values[i].target == site->number) {
			touch.data = values[i].bytes;
			touch.period = values[i].size;
		}
	}
	offer(scan, &touch);
}

static const struct block_facts *sites_of(struct nrm_inspector *inspector,
					  const struct nrm_block *block)
{
	struct block_facts *facts = &inspector->blocks[block->id];

	if (facts->sites)
		return facts;
	facts->sites = NEW(struct access_site, block->operand_count + 1);
	for (int stores = 1; stores >= 0; stores--) {
		facts->store_count = facts->site_count;
		for (uint32_t i = 0; i < block->insn_count; i++) {
			const struct nrm_operand *operands =
				block->operands + block->insns[i].first_operand;

			for (unsigned int n = 0; n < block->insns[i].operand_count; n++)
				if (!!(operands[n].flags & NRM_OPERAND_WRITE) == stores)
					facts->sites[facts->site_count++] =
						(struct access_site){ &operands[n], i, n };
		}
	}
	return facts;
}

static inline void scan_sites(const struct scan *scan, const struct nrm_inspected *at,
			      const struct access_site *site, const struct access_site *end,
			      uint64_t index, bool store)
{
	uint64_t *words = store ? scan->stored_words : scan->loaded_words;
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];

	for (; site < end; site++) {
		unsigned int count = 1;

		if (__builtin_expect(site->operand->form == NRM_OPERAND_PLAIN, 1))
			accesses[0] =
				(struct nrm_access){ nrm_plain_address(site->operand, at->values,
								       at->placement.shift),
						     site->operand->size, store };
		else
			count = nrm_operand_accesses(at->block, &at->block->insns[site->insn],
						     site->number, at->values, at->placement.shift,
						     accesses);
		for (unsigned int i = 0; i < count; i++) {
			if (words)
				mark(words, accesses[i].address, accesses[i].size);
			if (is_watched(scan, accesses[i].address, accesses[i].size, store))
				offer_access(scan, *at, site, index, accesses[i]);
		}
	}
}

static void scan_code(const struct scan *scan, const struct nrm_inspected *at, uint64_t index)
{
	struct block_facts *facts = &scan->inspector->blocks[at->block->id];
	const struct nrm_search *search = &scan->sweep->search;

	if (facts->search == scan->inspector->searches && facts->shift == at->placement.shift &&
	    !facts->has_breakpoint)
		return;
	facts->search = scan->inspector->searches;
	facts->shift = at->placement.shift;
	facts->has_breakpoint = false;
	for (uint32_t i = 0; i < at->block->insn_count; i++) {
		uint64_t address = at->block->insns[i].address + at->placement.shift;

		for (size_t n = 0; n < search->breakpoint_count; n++) {
			if (search->breakpoints[n] != address)
				continue;
			struct touch touch =
				touch_at(scan, NRM_TOUCH_EXECUTION, index + i + 1, address, 1);

			facts->has_breakpoint = true;
			offer(scan, &touch);
		}
	}
}

static void scan_run(const struct scan *scan, const struct nrm_event *run)
{
	struct nrm_inspector *inspector = scan->inspector;
	struct nrm_inspected at = { .values = run->run.values };
	uint64_t index = run->position;
	uint32_t home = 0;

	for (uint64_t n = 0; n < run->run.block_count; n++) {
		at.block = inspector->trace->dictionary.expanded[run->run.blocks[n]];
		const struct block_facts *facts = sites_of(inspector, at.block);

		if (at.block->mapping != home) {
			home = at.block->mapping;
			at.placement = nrm_trace_placement(inspector->trace, run->task, home);
		}
		if (scan->sweep->search.breakpoint_count)
			scan_code(scan, &at, index);
		if (scan->loads)
			scan_sites(scan, &at, facts->sites + facts->store_count,
				   facts->sites + facts->site_count, index, false);
		if (scan->stores)
			scan_sites(scan, &at, facts->sites, facts->sites + facts->store_count,
				   index, true);
		at.values += at.block->value_count;
		index += at.block->insn_count;
	}
}

static void scan_bytes(const struct scan *scan, const struct nrm_event *event,
		       enum nrm_touch_kind kind, uint64_t address, uint64_t size,
		       const uint8_t *data)
{
	bool store = kind == NRM_TOUCH_STORE || kind == NRM_TOUCH_KERNEL;
	uint64_t *words = store ? scan->stored_words : scan->loaded_words;
	struct touch touch = touch_at(scan, kind, event->position, address, size);

	touch.data = data;
	if (words)
		mark(words, address, size);
	/* Events with data only repeat what instructions and calls have touched. */
	if (is_watched(scan, address, size, store) && (!data || scan->sweep->wants_data))
		offer(scan, &touch);
}

static void scan_event(const struct scan *scan, const struct nrm_event *event)
{
	static const uint8_t kinds[] = {
		[NRM_MEMORY_LOADED] = NRM_TOUCH_LOAD,
		[NRM_MEMORY_STORED] = NRM_TOUCH_STORE,
		[NRM_MEMORY_KERNEL] = NRM_TOUCH_KERNEL,
		[NRM_MEMORY_SEEN] = NRM_TOUCH_SEEN,
	};
	bool unplaced = event->kind == NRM_EVENT_WRITTEN && !event->written.address;
	uint8_t word[8];

	if (unplaced || nrm_event_hides_code(event)) {
		struct touch touch = touch_at(scan, unplaced ? NRM_TOUCH_UNPLACED : NRM_TOUCH_GAP,
					      event->position, 0, UINT64_MAX);

		scan->page->has_doubts = true;
		if (scan->sweep->wants_doubts)
			offer(scan, &touch);
	} else if (event->kind == NRM_EVENT_WRITTEN) {
		scan_bytes(scan, event, NRM_TOUCH_KERNEL, event->written.address,
			   event->written.size, NULL);
	} else if (event->kind == NRM_EVENT_MEMORY && event->data &&
		   event->memory.source < sizeof(kinds)) {
		scan_bytes(scan, event, kinds[event->memory.source], event->memory.address,
			   event->memory.size, event->data);
	} else if (event->kind == NRM_EVENT_OUTER_FRAME && event->outer.stack_pointer &&
		   event->outer.flags & NRM_FRAME_RETURN &&
		   scan->inspector->info->arch == NRM_ARCH_X86_64) {
		nrm_store64(word, event->outer.return_address);
		scan_bytes(scan, event, NRM_TOUCH_SEEN, event->outer.stack_pointer - sizeof(word),
			   sizeof(word), word);
	}
}

/* A new filter, when the page lacks one that this scan can fill in. */
static uint64_t *new_filter(struct nrm_inspector *inspector, uint64_t **filter, bool scanned)
{
	if (*filter || !scanned || inspector->filter_bytes >= MOST_FILTER_BYTES)
		return NULL;
	inspector->filter_bytes += FILTER_BITS / 8;
	return *filter = NEW(uint64_t, FILTER_BITS / 64);
}

static void scan_page(struct scan *scan, struct page *page, const struct loaded *loaded)
{
	size_t count;
	const struct nrm_event *events = nrm_events_of(loaded, &count);
	uint64_t call = NRM_NO_CALL, next_time = page->next_time;

	scan->page = page;
	scan->stored_words = new_filter(scan->inspector, &page->stored_words, scan->stores);
	scan->loaded_words = new_filter(scan->inspector, &page->loaded_words, scan->loads);
	for (size_t i = 0; i < count; i++) {
		const struct nrm_event *event = &events[i];
		bool is_run = event->kind == NRM_EVENT_RUN;

		if (event->kind != NRM_EVENT_WRITTEN && event->kind != NRM_EVENT_MEMORY)
			call = event->kind == NRM_EVENT_RESULT ? event->result.number : NRM_NO_CALL;
		scan->base = (struct touch){
			.is = { .after = { page->task, 0, event->time },
				.until = !is_run	 ? event->time
					 : i + 1 < count ? event[1].time
							 : next_time,
				.call = call },
			.order = (uint64_t)(page - scan->inspector->pages) << 32 | i << 3,
		};
		if (is_run)
			scan_run(scan, event);
		else
			scan_event(scan, event);
	}
}

static int by_nearness(const void *left, const void *right, void *backward)
{
	const struct nrm_chunk *a = (*(struct page *const *)left)->chunk;
	const struct nrm_chunk *b = (*(struct page *const *)right)->chunk;

	if (*(const bool *)backward)
		return (a->last_time < b->last_time) - (a->last_time > b->last_time);
	return (a->first_time > b->first_time) - (a->first_time < b->first_time);
}

static bool reaches_wanted_side(const struct scan *scan, const struct page *page)
{
	bool own = page->task == scan->moment.task;

	if (scan->sweep->search.backward)
		return own ? page->start <= scan->moment.index
			   : page->chunk->first_time <= scan->moment.time;
	return own ? page->start + page->chunk->instructions > scan->moment.index
		   : page->chunk->last_time >= scan->moment.time;
}

static struct nrm_bytes choose_pages(const struct scan *scan)
{
	struct nrm_inspector *inspector = scan->inspector;
	uint32_t process = inspector->processes[scan->moment.task->id];
	bool backward = scan->sweep->search.backward;
	struct nrm_bytes chosen = { 0 };

	for (uint32_t id = process; id <= inspector->info->tasks; id++) {
		size_t count;
		struct page *page =
			nrm_pages_of(inspector, nrm_trace_task(inspector->trace, id), &count);

		for (; count-- && inspector->processes[id] == process; page++)
			if (reaches_wanted_side(scan, page) && may_matter(scan->sweep, page))
				*APPEND(&chosen, struct page *) = page;
	}
	if (chosen.size)
		qsort_r(chosen.data, NRM_ITEM_COUNT(chosen, void *), sizeof(void *), by_nearness,
			&backward);
	return chosen;
}

static bool is_past_horizon(const struct sweep *sweep, const struct page *page)
{
	uint64_t horizon;

	if (!sweep->horizon(sweep->context, &horizon))
		return false;
	return sweep->search.backward ? page->chunk->last_time < horizon
				      : page->chunk->first_time > horizon;
}

/* Pages that are loaded now may be evicted before their turn, so they go first. */
static void scan_far_pages(struct scan *scan, struct page **pages, size_t count)
{
	struct nrm_inspector *inspector = scan->inspector;
	const struct nrm_chunk **plan = NEW(const struct nrm_chunk *, count);
	size_t planned = 0;

	for (size_t i = 0; i < count; i++) {
		if (!pages[i]->loaded) {
			plan[planned] = pages[i]->chunk;
			pages[planned++] = pages[i];
		} else if (!is_past_horizon(scan->sweep, pages[i])) {
			scan_page(scan, pages[i], pages[i]->loaded);
		}
	}
	nrm_decoder_plan(inspector->decoder, plan, planned, true);
	for (size_t i = 0; i < planned && !is_past_horizon(scan->sweep, pages[i]); i++)
		scan_page(scan, pages[i], nrm_page_take(inspector, pages[i]));
	nrm_decoder_plan(inspector->decoder, NULL, 0, false);
	free(plan);
}

static void scan_process(struct scan *scan)
{
	struct nrm_bytes chosen = choose_pages(scan);
	struct page **pages = NRM_ITEMS(chosen, struct page *);
	size_t count = NRM_ITEM_COUNT(chosen, void *);

	for (size_t i = 0; i < count && !is_past_horizon(scan->sweep, pages[i]); i++) {
		if (i == NEAR_PAGES) {
			scan_far_pages(scan, pages + i, count - i);
			break;
		}
		scan_page(scan, pages[i], nrm_page_load(scan->inspector, pages[i]));
	}
	nrm_bytes_free(&chosen);
}

struct origin {
	uint64_t maker, time;
	bool under_way;
};

static bool note_origin(void *context, const struct nrm_event *event)
{
	struct origin *origin = context;

	if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_START)
		*origin = (struct origin){ event->change.value, event->time, false };
	origin->under_way |= event->kind == NRM_EVENT_OUTER_FRAME;
	return event->kind != NRM_EVENT_RUN;
}

/* Moves the scan to the fork that made its process. *whole says why it could not. */
static bool go_to_parent(struct scan *scan, bool *whole)
{
	struct nrm_inspector *inspector = scan->inspector;
	uint32_t id = inspector->processes[scan->moment.task->id];
	const struct nrm_task *child = nrm_trace_task(inspector->trace, id);
	struct origin origin = { 0 };

	nrm_inspect_walk(inspector, child, 0, 0,
			 &(struct walker){ .event = note_origin, .context = &origin });
	*whole = !origin.maker && !origin.under_way;
	while (origin.maker && --id) {
		const struct nrm_task *task = nrm_trace_task(inspector->trace, id);

		if ((uint64_t)task->tid != origin.maker || !task->instructions ||
		    nrm_same_process(inspector, task, child))
			continue;
		nrm_moment_beside(inspector, (struct nrm_moment){ child, 0, origin.time }, task,
				  &scan->moment);
		return true;
	}
	return false;
}

bool nrm_sweep(struct nrm_inspector *inspector, const struct sweep *sweep)
{
	struct scan scan = { .inspector = inspector,
			     .sweep = sweep,
			     .moment = sweep->moment,
			     .lowest = UINT64_MAX };
	uint64_t horizon;
	bool whole = false;

	for (size_t i = 0; i < sweep->search.watch_count; i++) {
		const struct nrm_watch *watch = &sweep->search.watches[i];

		scan.loads |= watch->loads;
		scan.stores |= watch->stores;
		scan.lowest = MIN(scan.lowest, watch->address);
		scan.highest = MAX(scan.highest, watch->address + watch->size - 1);
	}
	inspector->searches++;
	do
		scan_process(&scan);
	while (sweep->into_parents && !sweep->horizon(sweep->context, &horizon) &&
	       go_to_parent(&scan, &whole));
	return whole;
}
