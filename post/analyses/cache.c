// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * -cache: each thread has its own first-level caches and TLBs, and all share the last level. A
 * shard starts with empty caches, and leaves each access that found room in its set for the merge
 * to judge.
 */
#include "post/analyses/analysis.h"
#include "post/analyses/miss_samples.h"
#include "post/analyses/models/strides.h"
#include "post/analyses/references.h"
#include "post/io/numbers.h"

#define PRIVATE_SHAPES SHAPE_LL
/* Pages in which a run of misses to adjacent lines is followed, as a prefetcher follows it. */
#define STREAMS 32

enum column {
	READS,
	WRITES,
	I1_MISSES,
	D1_READ_MISSES,
	D1_WRITE_MISSES,
	LL_MISSES,
	ITLB_MISSES,
	DTLB_MISSES,
	STALL_CYCLES,
	COLUMN_COUNT,
};

static const struct cost_layout layout = {
	.rank = STALL_CYCLES,
	.count = COLUMN_COUNT,
	.columns = {
		[READS] = { "reads", NULL, "Dr", true },
		[WRITES] = { "writes", NULL, "Dw", true },
		[I1_MISSES] = { "i1_misses", "I1", "I1mr" },
		[D1_READ_MISSES] = { "d1_read_misses", "D1 read", "D1mr" },
		[D1_WRITE_MISSES] = { "d1_write_misses", "D1 write", "D1mw" },
		[LL_MISSES] = { "ll_misses", "LL", "LLm" },
		[ITLB_MISSES] = { "itlb_misses", NULL, "ITLBm" },
		[DTLB_MISSES] = { "dtlb_misses", "DTLB", "DTLBm" },
		[STALL_CYCLES] = { "stall_cycles", "Stall", NULL },
	},
};

/* Rough costs, which only order the tables. A miss in a stream costs 1, as it is prefetched. */
static const uint8_t stall_cycles[SHAPE_COUNT] = {
	[SHAPE_I1] = 10, [SHAPE_D1] = 10, [SHAPE_ITLB] = 20, [SHAPE_DTLB] = 20, [SHAPE_LL] = 150,
};

/* What the merge does in the last level if an access proves to miss the first. */
enum sequel {
	SEQUEL_NONE,
	SEQUEL_ACCESS,
	SEQUEL_MISS, /* The shard has filled that set, so it knows the outcome. */
};

struct miss {
	struct data_use at;
	uint8_t shape; /* enum shape_id */
	uint8_t use; /* enum reference_use; 0 for a fetch */
	bool streamed;
	/* Of one that the merge judges: */
	uint8_t sequel; /* enum sequel */
	uint8_t first, last; /* enum lru_outcome, as in struct outcomes */
	uint16_t size;
};

struct core {
	struct lru caches[PRIVATE_SHAPES];
	uint64_t streams[STREAMS];
	bool ended;
};

/* An instruction that lies in another line than the one before it. */
struct fetch {
	uint64_t address;
	uint32_t site;
	uint32_t size;
};

struct plan {
	uint64_t executions;
	struct references *references;
	uint32_t fetch_count;
	struct fetch fetches[];
};

/* A shard, or all shards so far. */
struct caches {
	const struct study *study;
	uint64_t shortest_line;
	GHashTable *cores; /* By task. */
	struct lru last_level;
	struct costs costs;
	GArray *strides; /* Of the misses in D1, by site. */
	struct miss_samples samples[2]; /* Of D1 and of LL. */
	/* In a shard: */
	GPtrArray *plans;
	GArray *undecided; /* struct miss */
	struct core *core;
	struct data_use now;
};

static void free_core(void *data)
{
	struct core *core = data;

	for (int i = 0; i < PRIVATE_SHAPES; i++)
		lru_clear(&core->caches[i]);
	g_free(core);
}

static void free_plan(void *data)
{
	struct plan *plan = data;

	if (plan)
		g_free(plan->references);
	g_free(plan);
}

static void *caches_new(void *study)
{
	struct caches *caches = g_new0(struct caches, 1);
	const struct lru_shape *shapes = ((struct study *)study)->shapes.of;

	caches->study = study;
	caches->shortest_line = MIN(shapes[SHAPE_D1].line, shapes[SHAPE_LL].line);
	caches->cores = g_hash_table_new_full(NULL, NULL, NULL, free_core);
	lru_init(&caches->last_level, &shapes[SHAPE_LL]);
	caches->costs = costs_new(&layout);
	caches->strides = TABLE_NEW(struct strides);
	caches->samples[0] = miss_samples_new();
	caches->samples[1] = miss_samples_new();
	caches->plans = g_ptr_array_new_with_free_func(free_plan);
	caches->undecided = TABLE_NEW(struct miss);
	return caches;
}

static void caches_free(void *state)
{
	struct caches *caches = state;

	g_hash_table_unref(caches->cores);
	lru_clear(&caches->last_level);
	costs_clear(&caches->costs);
	g_array_unref(caches->strides);
	miss_samples_clear(&caches->samples[0]);
	miss_samples_clear(&caches->samples[1]);
	g_ptr_array_unref(caches->plans);
	g_array_unref(caches->undecided);
	g_free(caches);
}

static struct core *core_of(struct caches *caches, const struct nrm_task *task)
{
	struct core *core = g_hash_table_lookup(caches->cores, task);

	if (!core) {
		core = g_new0(struct core, 1);
		for (int i = 0; i < PRIVATE_SHAPES; i++)
			lru_init(&core->caches[i], &caches->study->shapes.of[i]);
		g_hash_table_insert(caches->cores, (void *)task, core);
	}
	return core;
}

static inline void count_miss(struct caches *caches, const struct miss *miss)
{
	static const uint8_t columns[SHAPE_COUNT] = {
		[SHAPE_I1] = I1_MISSES,	    [SHAPE_D1] = D1_READ_MISSES, [SHAPE_ITLB] = ITLB_MISSES,
		[SHAPE_DTLB] = DTLB_MISSES, [SHAPE_LL] = LL_MISSES,
	};
	uint64_t *costs = costs_at(&caches->costs, miss->at.site);
	const bool in_d1 = miss->shape == SHAPE_D1;

	costs[in_d1 && miss->use == REFERENCE_WRITE ? D1_WRITE_MISSES : columns[miss->shape]]++;
	costs[STALL_CYCLES] += miss->streamed ? 1 : stall_cycles[miss->shape];
	if (in_d1 || (miss->shape == SHAPE_LL && miss->use))
		miss_samples_offer(&caches->samples[!in_d1], &miss->at);
}

/* The outcome for the first and for the last byte of an access. */
struct outcomes {
	enum lru_outcome first, last;
};

static inline __attribute__((always_inline)) struct outcomes touch(struct lru *cache,
								   uint64_t address, uint64_t size)
{
	const uint64_t first = address >> cache->line_bits,
		       last = (address + size - 1) >> cache->line_bits;
	const enum lru_outcome outcome =
		*lru_set(cache, first) == ~first ? LRU_HIT : lru_touch(cache, first);

	return (struct outcomes){ outcome,
				  G_UNLIKELY(last != first) ? lru_touch(cache, last) : LRU_HIT };
}

static inline bool missed(struct outcomes outcomes)
{
	return outcomes.first != LRU_HIT || outcomes.last != LRU_HIT;
}

static inline bool surely_missed(struct outcomes outcomes)
{
	return outcomes.first == LRU_MISS || outcomes.last == LRU_MISS;
}

static inline __attribute__((always_inline)) void
settle(struct caches *caches, struct miss *miss, enum shape_id shape, struct outcomes outcomes)
{
	miss->shape = shape;
	if (surely_missed(outcomes))
		count_miss(caches, miss);
	if (G_UNLIKELY(outcomes.first == LRU_COLD || outcomes.last == LRU_COLD)) {
		miss->first = outcomes.first;
		miss->last = outcomes.last;
		g_array_append_vals(caches->undecided, miss, 1);
	}
}

static uint64_t *stream_of(struct core *core, uint64_t line, unsigned int line_bits)
{
	return &core->streams[(line << line_bits) / SMALLEST_PAGE * 0x9e3779b97f4a7c15 >> 32 &
			      (STREAMS - 1)];
}

/* Whether the latest miss in this page, or in the one next to the line, was to a neighbour. */
static bool continues_stream(struct core *core, uint64_t address)
{
	const unsigned int bits = core->caches[SHAPE_D1].line_bits;
	const uint64_t line = address >> bits;
	const bool continues = *stream_of(core, line - 1, bits) == line - 1 ||
			       *stream_of(core, line + 1, bits) == line + 1;

	*stream_of(core, line, bits) = line;
	return continues;
}

static inline void account(struct caches *caches, uint32_t site, uint64_t address, uint64_t size,
			   unsigned int use, struct outcomes in_cache, struct outcomes in_tlb)
{
	struct miss miss = { .at = caches->now, .use = use, .size = size };
	const uint64_t shared = address_in_process(address, miss.at.task);
	struct lru *last_level = &caches->last_level;

	miss.at.address = address;
	miss.at.site = site;
	if (missed(in_cache)) {
		if (use) {
			miss.streamed = continues_stream(caches->core, in_cache.first == LRU_HIT
									       ? address + size - 1
									       : address);
			strides_add(TABLE_AT(caches->strides, struct strides, site), address);
		}
		if (surely_missed(in_cache))
			settle(caches, &miss, SHAPE_LL, touch(last_level, shared, size));
		else if (lru_has_room(last_level, shared >> last_level->line_bits))
			miss.sequel = SEQUEL_ACCESS;
		else if (missed(touch(last_level, shared, size)))
			miss.sequel = SEQUEL_MISS;
		settle(caches, &miss, use ? SHAPE_D1 : SHAPE_I1, in_cache);
		miss.sequel = SEQUEL_NONE;
	}
	settle(caches, &miss, use ? SHAPE_DTLB : SHAPE_ITLB, in_tlb);
}

/* `use` is 0 for a fetch. */
static __attribute__((noinline)) void refer(struct caches *caches, uint32_t site, uint64_t address,
					    uint64_t size, unsigned int use)
{
	struct lru *own = caches->core->caches;
	const struct outcomes in_cache = touch(&own[use ? SHAPE_D1 : SHAPE_I1], address, size);
	const struct outcomes in_tlb = touch(&own[use ? SHAPE_DTLB : SHAPE_ITLB], address, size);

	if (missed(in_cache) || missed(in_tlb))
		account(caches, site, address, size, use, in_cache, in_tlb);
}

static void refer_irregular(void *shard, uint32_t site, uint64_t address, uint64_t size,
			    unsigned int use)
{
	struct caches *caches = shard;

	costs_at(&caches->costs, site)[use & REFERENCE_READ ? READS : WRITES]++;
	refer(caches, site, address, size, use);
}

static struct plan *plan_new(const struct caches *caches, const struct nrm_code *code)
{
	const uint64_t line_size = caches->study->shapes.of[SHAPE_I1].line;
	struct plan *plan = g_malloc0(sizeof(*plan) + code->insn_count * sizeof(plan->fetches[0]));
	uint64_t line = UINT64_MAX;

	plan->references = references_new(code, caches->shortest_line);
	for (uint32_t i = 0; i < code->insn_count; i++) {
		const struct nrm_insn *insn = &code->raw->insns[i];
		const uint32_t size = MAX(insn->length, 1);
		const uint64_t last = (insn->address + size - 1) / line_size;

		if (insn->address / line_size != line)
			plan->fetches[plan->fetch_count++] =
				(struct fetch){ insn->address, code->sites[i]->id, size };
		else if (last != line)
			plan->fetches[plan->fetch_count++] =
				(struct fetch){ last * line_size, code->sites[i]->id, 1 };
		line = last;
	}
	return g_realloc(plan, sizeof(*plan) + plan->fetch_count * sizeof(plan->fetches[0]));
}

static inline void fetch_block(struct caches *caches, struct lru_view i1, struct lru_view itlb,
			       const struct plan *plan, uint64_t shift)
{
	for (const struct fetch *fetch = plan->fetches; fetch < plan->fetches + plan->fetch_count;
	     fetch++) {
		const uint64_t first = fetch->address + shift, last = first + fetch->size - 1;

		if (!lru_is_newest(i1, first, last) || !lru_is_newest(itlb, first, first))
			refer(caches, fetch->site, first, fetch->size, 0);
	}
}

static void run_blocks(struct caches *caches, const struct nrm_batch *batch)
{
	const struct lru *own = caches->core->caches;
	const struct lru_view i1 = lru_view(&own[SHAPE_I1]), itlb = lru_view(&own[SHAPE_ITLB]);
	const struct lru_view d1 = lru_view(&own[SHAPE_D1]), dtlb = lru_view(&own[SHAPE_DTLB]);

	for (const struct nrm_executed_block *block = batch->blocks,
					     *end = block + batch->block_count;
	     block < end; block++) {
		void **slot = code_slot(caches->plans, block->code);
		struct plan *plan = *slot ?: (*slot = plan_new(caches, block->code));
		const struct reference *reference = plan->references->list;
		const uint64_t *values = references_values(block), shift = block->shift;

		plan->executions++;
		fetch_block(caches, i1, itlb, plan, shift);
		for (uint32_t left = plan->references->count; left--; reference++) {
			const uint64_t address = reference_address(reference, values, shift);

			if (G_UNLIKELY(!reference->size))
				reference_evaluate(reference, block, caches->shortest_line,
						   refer_irregular, caches);
			else if (!lru_is_newest(d1, address, address + reference->size - 1) ||
				 !lru_is_newest(dtlb, address, address))
				refer(caches, reference->site, address, reference->size,
				      reference->use);
		}
		caches->now.position += block->code->insn_count;
	}
}

static void take_batch(void *shard, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct caches *caches = shard;

	if (batch->warming || !event)
		return;
	if (event->kind == NRM_EVENT_TASK &&
	    (event->change.what == NRM_TASK_EXIT || event->change.what == NRM_TASK_EXEC))
		core_of(caches, event->task)->ended = true;
	if (!batch->block_count)
		return;
	if (caches->now.task != event->task)
		caches->core = core_of(caches, event->task);
	caches->now = (struct data_use){ .task = event->task,
					 .position = batch->position,
					 .time = event->time };
	run_blocks(caches, batch);
}

static void decide(struct caches *all, struct miss *miss)
{
	const bool is_shared = miss->shape == SHAPE_LL;
	const uint64_t shared = address_in_process(miss->at.address, miss->at.task);
	const uint64_t address = is_shared ? shared : miss->at.address;
	struct lru *cache =
		is_shared ? &all->last_level : &core_of(all, miss->at.task)->caches[miss->shape];
	struct outcomes outcomes = { miss->first, miss->last };
	const bool counted = surely_missed(outcomes);

	if (outcomes.first == LRU_COLD)
		outcomes.first = lru_touch(cache, address >> cache->line_bits);
	if (outcomes.last == LRU_COLD)
		outcomes.last = lru_touch(cache, (address + miss->size - 1) >> cache->line_bits);
	if (counted || !missed(outcomes))
		return;
	count_miss(all, miss);
	miss->shape = SHAPE_LL;
	if (miss->sequel == SEQUEL_MISS ||
	    (miss->sequel == SEQUEL_ACCESS && missed(touch(&all->last_level, shared, miss->size))))
		count_miss(all, miss);
}

static void count_references(struct costs *costs, const struct plan *plan)
{
	for (uint32_t i = 0; plan && i < plan->references->count; i++) {
		const struct reference *reference = &plan->references->list[i];

		if (reference->size)
			costs_at(costs,
				 reference->site)[reference->use & REFERENCE_READ ? READS
										  : WRITES] +=
				plan->executions;
	}
}

static void merge(void *study, void *later)
{
	struct caches *all = ((struct study *)study)->analyses[ANALYSIS_CACHE], *shard = later;
	GHashTableIter cores;
	void *task, *value;

	for (guint i = 0; i < shard->undecided->len; i++)
		decide(all, &g_array_index(shard->undecided, struct miss, i));
	lru_append(&all->last_level, &shard->last_level);
	for (g_hash_table_iter_init(&cores, shard->cores);
	     g_hash_table_iter_next(&cores, &task, &value);) {
		const struct core *core = value;

		if (core->ended)
			g_hash_table_remove(all->cores, task);
		for (int i = 0; i < PRIVATE_SHAPES && !core->ended; i++)
			lru_append(&core_of(all, task)->caches[i], &core->caches[i]);
	}
	for (guint i = 0; i < shard->plans->len; i++)
		count_references(&all->costs, shard->plans->pdata[i]);
	costs_add(&all->costs, &shard->costs);
	strides_append(all->strides, shard->strides);
	for (int i = 0; i < 2; i++)
		miss_samples_append(&all->samples[i], &shard->samples[i]);
	caches_free(shard);
}

static void *start(struct study *study)
{
	replay_add(study->replay, &(struct nrm_analysis){ .context = study,
							  .shard_new = caches_new,
							  .batch = take_batch,
							  .merge = merge });
	return caches_new(study);
}

static void add_details(void *state, const struct nrm_site *site, json_t *row)
{
	struct caches *caches = state;

	strides_to_json(TABLE_AT(caches->strides, struct strides, site->id), row);
	json_object_set_new(
		row, "object",
		miss_samples_object_of(&caches->samples[0], caches->study->objects, site));
}

static struct nrm_error *describe(void *state, json_t *totals, json_t *results)
{
	struct caches *caches = state;
	const struct study *study = caches->study;
	json_t *shapes = json_object();

	for (enum shape_id id = 0; id < SHAPE_COUNT; id++) {
		const struct lru_shape *shape = &study->shapes.of[id];

		json_object_set_new(shapes, shape_names[id],
				    json_pack("{sI sI sI ss}", "size", json_count(shape->size),
					      "ways", json_count(shape->ways), "line",
					      json_count(shape->line), "from",
					      study->shapes.origins[id]));
	}
	json_object_set_new(results, "shapes", shapes);
	costs_totals_to_json(&caches->costs, totals);
	NRM_TRY(miss_samples_to_json(caches->samples, study->objects, study->request.top, results));
	costs_to_json(&caches->costs, study->replay, study->request.top,
		      &(struct cost_details){ add_details, caches }, results);
	return NULL;
}

static void print_level(const json_t *results, enum shape_id id, uint64_t misses, uint64_t accesses,
			struct output *out)
{
	const json_t *shape = json_object_get(json_object_get(results, "shapes"), shape_names[id]);

	output_printf(out, "%-5s %14" PRIu64 " %14" PRIu64 " %7.2f%%  %s, %" PRIu64 " ways, ",
		      shape_names[id], accesses, misses, percent_of(misses, accesses),
		      size_text(result_count(shape, "size")).text, result_count(shape, "ways"));
	output_printf(out, "%s of %s (%s)\n", shape_is_tlb(id) ? "pages" : "lines",
		      size_text(result_count(shape, "line")).text, result_text(shape, "from"));
}

static void print(const json_t *totals, const json_t *results, struct output *out)
{
	const uint64_t fetches = result_count(totals, "instructions");
	const uint64_t references = result_count(totals, "reads") + result_count(totals, "writes");
	const uint64_t i1 = result_count(totals, "i1_misses");
	const uint64_t d1 =
		result_count(totals, "d1_read_misses") + result_count(totals, "d1_write_misses");

	output_printf(out, "%-5s %14s %14s %8s  %s\n", "Cache", "Accesses", "Misses", "Rate",
		      "Model");
	print_level(results, SHAPE_I1, i1, fetches, out);
	print_level(results, SHAPE_D1, d1, references, out);
	print_level(results, SHAPE_LL, result_count(totals, "ll_misses"), i1 + d1, out);
	print_level(results, SHAPE_ITLB, result_count(totals, "itlb_misses"), fetches, out);
	print_level(results, SHAPE_DTLB, result_count(totals, "dtlb_misses"), references, out);
	output_text(
		out,
		"Below are misses, in the order of a rough cost in cycles. Misses to one line after the next\ncost little, since a processor prefetches them.\n");
	costs_print(&layout, results, out);
	miss_samples_print(results, out);
}

static const struct costs *costs_by_site(const void *state)
{
	return &((const struct caches *)state)->costs;
}

const struct analysis_type cache_analysis = {
	.name = "cache",
	.needs = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.names_data = true,
	.start = start,
	.describe = describe,
	.print = print,
	.costs = costs_by_site,
	.free = caches_free,
};
