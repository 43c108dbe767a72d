// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * -reuse: how many other lines are touched between two uses of a line. A fully associative cache of
 * N lines misses exactly when that is N or more. A shard cannot know the distance of its first use
 * of each line; the merge learns it by repeating those uses after all that went before.
 */
#include "post/analyses/analysis.h"
#include "post/analyses/models/recency.h"
#include "post/analyses/models/strides.h"
#include "post/analyses/references.h"
#include "post/code/selection.h"
#include "post/io/numbers.h"

/* The working set is given for this many equal parts of the selection. */
#define WINDOWS 100
#define WINDOWS_IN_A_ROW 5
/* Distances are counted one by one up to 2^(n+1), and then in 2^n steps for each doubling. */
#define STEP_BITS 3
#define BUCKETS (32 << STEP_BITS)
#define BAR_COLUMNS 40

enum column {
	ACCESSES,
	FIRST_USES,
	BEYOND_D1,
	BEYOND_LL,
	COLUMN_COUNT,
};

static const struct cost_layout layout = {
	.rank = ACCESSES,
	.count = COLUMN_COUNT,
	.columns = {
		[ACCESSES] = { "line_uses", "Uses", NULL },
		[FIRST_USES] = { "first_uses", "First", "FirstUse" },
		[BEYOND_D1] = { "reuses_beyond_d1", "Beyond D1", "FarD1" },
		[BEYOND_LL] = { "reuses_beyond_ll", "Beyond LL", "FarLL" },
	},
};

struct first_use {
	uint64_t line;
	uint32_t site;
	uint32_t window;
};

/* A shard, or all shards so far. */
struct reuse {
	const struct study *study;
	unsigned int line_bits;
	uint64_t d1_lines, ll_lines;
	uint64_t first_position, window_length;
	struct recency recency;
	uint64_t buckets[BUCKETS];
	uint64_t working_sets[WINDOWS]; /* In lines. */
	struct costs costs;
	GArray *strides;
	/* In a shard: */
	GPtrArray *plans;
	GArray *first_uses;
	const struct nrm_task *task;
	uint32_t window, first_window;
	uint64_t window_end;
};

static unsigned int bucket_of(uint32_t distance)
{
	const unsigned int dropped = 31 - __builtin_clz(distance | 1 << STEP_BITS) - STEP_BITS;

	return (dropped << STEP_BITS) + (distance >> dropped);
}

static uint64_t bucket_start(unsigned int bucket)
{
	const unsigned int dropped = MAX(bucket >> STEP_BITS, 1) - 1;

	return (uint64_t)(bucket - (dropped << STEP_BITS)) << dropped;
}

static void *reuse_new(void *context)
{
	const struct study *study = context;
	const struct lru_shape *shapes = study->shapes.of;
	const struct selection_range selected = selection_range(study->replay);
	struct reuse *reuse = g_new0(struct reuse, 1);

	reuse->study = study;
	reuse->line_bits = __builtin_ctzll(shapes[SHAPE_D1].line);
	reuse->d1_lines = shapes[SHAPE_D1].size >> reuse->line_bits;
	reuse->ll_lines = shapes[SHAPE_LL].size >> reuse->line_bits;
	reuse->first_position = selected.first;
	reuse->window_length = (MAX(selected.count, 1) - 1) / WINDOWS + 1;
	reuse->costs = costs_new(&layout);
	reuse->strides = TABLE_NEW(struct strides);
	reuse->plans = g_ptr_array_new_with_free_func(g_free);
	reuse->first_uses = TABLE_NEW(struct first_use);
	return reuse;
}

static void reuse_free(void *state)
{
	struct reuse *reuse = state;

	recency_clear(&reuse->recency);
	costs_clear(&reuse->costs);
	g_array_unref(reuse->strides);
	g_ptr_array_unref(reuse->plans);
	g_array_unref(reuse->first_uses);
	g_free(reuse);
}

/* The lines of the window so far are the most recent ones, so any other lies beyond them. */
static inline void widen_working_set(struct reuse *reuse, uint32_t window, uint32_t distance)
{
	reuse->working_sets[window] += distance >= reuse->working_sets[window];
}

static inline void count_reuse(struct reuse *reuse, uint32_t site, uint32_t distance)
{
	uint64_t *costs = costs_at(&reuse->costs, site);

	reuse->buckets[bucket_of(distance)]++;
	costs[ACCESSES]++;
	costs[BEYOND_D1] += distance >= reuse->d1_lines;
	costs[BEYOND_LL] += distance >= reuse->ll_lines;
}

static inline __attribute__((always_inline)) void
refer(void *state, uint32_t site, uint64_t address, uint64_t size, G_GNUC_UNUSED unsigned int use)
{
	struct reuse *reuse = state;
	const uint64_t own = address_in_process(address, reuse->task);
	uint64_t line = own >> reuse->line_bits;

	strides_add(TABLE_AT(reuse->strides, struct strides, site), address);
	do {
		const uint32_t distance = recency_touch(&reuse->recency, line);

		widen_working_set(reuse, reuse->window, distance);
		if (G_LIKELY(distance != RECENCY_FIRST_TOUCH))
			count_reuse(reuse, site, distance);
		else
			g_array_append_vals(reuse->first_uses,
					    &(struct first_use){ line, site, reuse->window }, 1);
	} while (G_UNLIKELY(line++ < (own + size - 1) >> reuse->line_bits));
}

static void enter_window(struct reuse *reuse, uint64_t position)
{
	reuse->window = MIN((position - reuse->first_position) / reuse->window_length, WINDOWS - 1);
	if (!reuse->window_end)
		reuse->first_window = reuse->window;
	reuse->window_end = reuse->first_position + (reuse->window + 1) * reuse->window_length;
}

static void take_batch(void *state, const struct nrm_batch *batch)
{
	struct reuse *reuse = state;
	const uint64_t line_size = 1ULL << reuse->line_bits;
	uint64_t position = batch->position;

	if (batch->warming || !batch->block_count)
		return;
	reuse->task = batch->event->task;
	for (const struct nrm_executed_block *block = batch->blocks;
	     block < batch->blocks + batch->block_count; block++) {
		void **plan = code_slot(reuse->plans, block->code);

		if (G_UNLIKELY(position >= reuse->window_end))
			enter_window(reuse, position);
		references_each(*plan ?: (*plan = references_new(block->code, line_size)), block,
				line_size, refer, reuse);
		position += block->code->insn_count;
	}
}

static void merge(void *study, void *later)
{
	struct reuse *all = ((struct study *)study)->analyses[ANALYSIS_REUSE], *shard = later;

	for (guint i = 0; i < shard->first_uses->len; i++) {
		const struct first_use *use =
			&g_array_index(shard->first_uses, struct first_use, i);
		const uint32_t distance = recency_touch(&all->recency, use->line);

		if (use->window == shard->first_window)
			widen_working_set(all, use->window, distance);
		if (distance != RECENCY_FIRST_TOUCH) {
			count_reuse(all, use->site, distance);
		} else {
			costs_at(&all->costs, use->site)[ACCESSES]++;
			costs_at(&all->costs, use->site)[FIRST_USES]++;
		}
	}
	recency_append(&all->recency, &shard->recency);
	for (uint32_t window = shard->first_window + 1; window < WINDOWS; window++)
		all->working_sets[window] += shard->working_sets[window];
	for (unsigned int i = 0; i < BUCKETS; i++)
		all->buckets[i] += shard->buckets[i];
	costs_add(&all->costs, &shard->costs);
	strides_append(all->strides, shard->strides);
	reuse_free(shard);
}

static void *start(struct study *study)
{
	replay_add(study->replay, &(struct nrm_analysis){ .context = study,
							  .shard_new = reuse_new,
							  .batch = take_batch,
							  .merge = merge });
	return reuse_new(study);
}

static void add_strides(void *state, const struct nrm_site *site, json_t *row)
{
	strides_to_json(TABLE_AT(((struct reuse *)state)->strides, struct strides, site->id), row);
}

static struct nrm_error *describe(void *state, json_t *totals, json_t *results)
{
	struct reuse *reuse = state;
	const struct study *study = reuse->study;
	json_t *distances = json_array(), *curve = json_array(), *working_set = json_array();
	uint64_t misses;

	costs_totals_to_json(&reuse->costs, totals);
	misses = result_count(totals, "line_uses");
	for (unsigned int i = 0; misses > result_count(totals, "first_uses"); i++) {
		const uint64_t end = bucket_start(i + 1);

		misses -= reuse->buckets[i];
		if (reuse->buckets[i])
			json_array_append_new(distances,
					      json_pack("{sI sI sI}", "from",
							json_count(bucket_start(i)), "to",
							json_count(end - 1), "count",
							json_count(reuse->buckets[i])));
		json_array_append_new(curve, json_pack("{sI sI}", "size",
						       json_count(end << reuse->line_bits),
						       "misses", json_count(misses)));
	}
	for (uint64_t i = 0; i < WINDOWS && i * reuse->window_length < study->instructions; i++)
		json_array_append_new(
			working_set,
			json_pack("{sI sI}", "position",
				  json_count(reuse->first_position + i * reuse->window_length),
				  "bytes", json_count(reuse->working_sets[i] << reuse->line_bits)));
	json_object_update_new(results, json_pack("{si sI so so so}", "line", 1 << reuse->line_bits,
						  "window", json_count(reuse->window_length),
						  "distances", distances, "miss_curve", curve,
						  "working_set", working_set));
	costs_to_json(&reuse->costs, study->replay, study->request.top,
		      &(struct cost_details){ add_strides, reuse }, results);
	return NULL;
}

static void print_bar(uint64_t part, uint64_t whole, struct output *out)
{
	output_printf(out, "  %.*s\n", (int)(percent_of(part, whole) * BAR_COLUMNS / 100 + 0.5),
		      "########################################");
}

static void print_curve(const json_t *totals, const json_t *results, struct output *out)
{
	const uint64_t uses = result_count(totals, "line_uses");
	const size_t count = json_array_size(json_object_get(results, "miss_curve"));
	uint64_t before = uses;
	const json_t *point;
	size_t seen = 0;

	output_printf(out, "\n%12s %14s %14s %8s\n", "Cache size", "Further hits", "Misses",
		      "Rate");
	RESULT_FOR_EACH(point, results, "miss_curve")
	{
		const uint64_t size = result_count(point, "size"),
			       misses = result_count(point, "misses");

		if (++seen < count && (size & (size - 1)))
			continue;
		output_printf(out, "%12s %14" PRIu64 " %14" PRIu64 " %7.2f%%", size_text(size).text,
			      before - misses, misses, percent_of(misses, uses));
		print_bar(misses, uses, out);
		before = misses;
	}
}

static void print_working_set(const json_t *results, struct output *out)
{
	const json_t *windows = json_object_get(results, "working_set"), *window;
	uint64_t largest = 0;

	RESULT_FOR_EACH(window, results, "working_set")
	largest = MAX(largest, result_count(window, "bytes"));
	output_printf(out, "\n%14s %12s  The most data that %" PRIu64 " instructions touch\n",
		      "Position", "Working set", result_count(results, "window"));
	for (size_t first = 0; first < json_array_size(windows); first += WINDOWS_IN_A_ROW) {
		uint64_t most = 0;

		for (size_t i = first; i < first + WINDOWS_IN_A_ROW; i++)
			most = MAX(most, result_count(json_array_get(windows, i), "bytes"));
		output_printf(out, "%14" PRIu64 " %12s",
			      result_count(json_array_get(windows, first), "position"),
			      size_text(most).text);
		print_bar(most, largest, out);
	}
}

static void print(const json_t *totals, const json_t *results, struct output *out)
{
	const uint64_t line = result_count(results, "line");

	output_printf(
		out,
		"Reuse: %" PRIu64 " uses of lines of %" PRIu64
		" bytes, which hold %s of data in all.\n"
		"The misses are those of a fully associative cache, which evicts the least recently used line.\n",
		result_count(totals, "line_uses"), line,
		size_text(result_count(totals, "first_uses") * line).text);
	print_curve(totals, results, out);
	print_working_set(results, out);
	costs_print(&layout, results, out);
}

static const struct costs *costs_by_site(const void *state)
{
	return &((const struct reuse *)state)->costs;
}

const struct analysis_type reuse_analysis = {
	.name = "reuse",
	.needs = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.start = start,
	.describe = describe,
	.print = print,
	.costs = costs_by_site,
	.free = reuse_free,
};
