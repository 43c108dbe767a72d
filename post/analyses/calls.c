// SPDX-License-Identifier: GPL-3.0-or-later
/* -calls: how long the calls of each function are, in instructions with their callees. */
#include "post/analyses/analysis.h"
#include "post/analyses/call_contrast.h"
#include "post/io/numbers.h"
#include "post/profile/tally.h"

/* Lengths that agree in this many leading bits share a bucket. */
#define LENGTH_BITS 8
#define SLOWEST_KEPT 10
/* Of the functions in a list, only the first few get their slowest call read again. */
#define MOST_CONTRASTS 3
#define BAR_COLUMNS 40

struct bucket {
	uint64_t function, rounded;
	uint64_t count;
	struct call example;
};

struct function_calls {
	uint64_t count, sum, least;
	bool recursive;
	uint32_t last_bucket; /* Plus 1. */
	struct call slowest[SLOWEST_KEPT];
	/* After the pass: */
	const struct nrm_function *function;
	const struct bucket *buckets;
	size_t bucket_count;
	uint64_t excess; /* Of the slowest call over the median one. */
};

/* A call that a shard's edge or a switch of stacks interrupts. */
struct open_call {
	uint32_t task, node;
	uint64_t start;
};

struct node_facts {
	uint32_t function; /* 0 for a call that does not count. */
	bool known, recursive;
};

struct headless_call {
	uint32_t node;
	struct call call;
};

/* A shard, or all shards so far. */
struct calls {
	struct study *study;
	GPtrArray *functions; /* By id; most are NULL. */
	struct tally buckets, open;
	GArray *nodes;
	/* In a shard: */
	GHashTable *starts; /* By task: where each call on its stack began, or UNKNOWN. */
	GArray *headless; /* The calls that began in an earlier shard. */
};

#define UNKNOWN UINT64_MAX

static void *calls_new(void *study)
{
	struct calls *calls = g_new(struct calls, 1);

	*calls = (struct calls){
		.study = study,
		.functions = g_ptr_array_new_with_free_func(g_free),
		.buckets = TALLY_NEW(struct bucket, count),
		.open = TALLY_NEW(struct open_call, start),
		.nodes = TABLE_NEW(struct node_facts),
		.starts = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
		.headless = TABLE_NEW(struct headless_call),
	};
	return calls;
}

static void calls_free(void *state)
{
	struct calls *calls = state;

	g_ptr_array_unref(calls->functions);
	tally_clear(&calls->buckets);
	tally_clear(&calls->open);
	g_array_unref(calls->nodes);
	g_hash_table_unref(calls->starts);
	g_array_unref(calls->headless);
	g_free(calls);
}

static struct node_facts facts_of(struct calls *calls, uint32_t id)
{
	struct node_facts *facts = TABLE_AT(calls->nodes, struct node_facts, id);
	struct nrm_replay *replay = calls->study->replay->core;
	const char *wanted = calls->study->request.function;
	const struct nrm_call_node *node;
	const struct nrm_function *function;

	if (G_LIKELY(facts->known))
		return *facts;
	facts->known = true;
	node = nrm_replay_node(replay, id);
	function = node->function;
	if (!function ||
	    (wanted ? !function_is_named(function, wanted)
		    : function->flags & NRM_FUNCTION_UNNAMED) ||
	    (function->flags & NRM_FUNCTION_PLT))
		return *facts;
	facts->function = function->id;
	while (node->parent && !facts->recursive) {
		node = nrm_replay_node(replay, node->parent);
		facts->recursive = node->function == function;
	}
	return *facts;
}

static struct function_calls *function_at(struct calls *calls, uint32_t id)
{
	if (G_UNLIKELY(id >= calls->functions->len))
		g_ptr_array_set_size(calls->functions, (int)id + 1);
	if (G_UNLIKELY(!calls->functions->pdata[id]))
		calls->functions->pdata[id] =
			g_memdup2(&(struct function_calls){ .least = UINT64_MAX },
				  sizeof(struct function_calls));
	return calls->functions->pdata[id];
}

static void offer_slow_call(struct function_calls *function, const struct call *call)
{
	int at = SLOWEST_KEPT - 1;

	if (G_LIKELY(call->instructions <= function->slowest[at].instructions))
		return;
	for (; at && function->slowest[at - 1].instructions < call->instructions; at--)
		function->slowest[at] = function->slowest[at - 1];
	function->slowest[at] = *call;
}

static void count_call(struct calls *calls, uint32_t node, const struct call *call)
{
	const struct node_facts facts = facts_of(calls, node);
	struct function_calls *function = function_at(calls, facts.function);
	const int dropped = MAX(64 - __builtin_clzll(call->instructions | 1) - LENGTH_BITS, 0);
	const uint64_t rounded = call->instructions >> dropped << dropped;
	struct bucket *bucket =
		function->last_bucket
			? &TALLY_ITEMS(calls->buckets, struct bucket)[function->last_bucket - 1]
			: NULL;

	if (!bucket || bucket->rounded != rounded) {
		bucket = TALLY_AT(&calls->buckets, struct bucket, .function = facts.function,
				  .rounded = rounded);
		function->last_bucket = bucket - TALLY_ITEMS(calls->buckets, struct bucket) + 1;
	}
	if (!bucket->count++)
		bucket->example = *call;
	function->count++;
	function->sum += call->instructions;
	function->least = MIN(function->least, call->instructions);
	function->recursive |= facts.recursive;
	offer_slow_call(function, call);
}

static uint64_t start_of_open_call(const struct calls *calls, const struct nrm_task *task,
				   uint32_t node)
{
	const struct open_call *open =
		tally_find(&calls->open, &(struct open_call){ task->id, node, 0 });

	return open ? open->start : UNKNOWN;
}

static void leave(struct calls *calls, const struct nrm_call_edge *edge, uint64_t start)
{
	const struct headless_call ended = {
		edge->node, { edge->task, start, edge->position, edge->instructions }
	};

	if (edge->flags & NRM_EDGE_HEADLESS)
		return;
	if (edge->flags & NRM_EDGE_UNDER_WAY) {
		if (start != UNKNOWN)
			TALLY_AT(&calls->open, struct open_call, edge->task->id, edge->node, 0)
				->start = start;
	} else if (start == UNKNOWN) {
		g_array_append_val(calls->headless, ended);
	} else {
		count_call(calls, edge->node, &ended.call);
	}
}

static void take_batch(void *shard, const struct nrm_batch *batch)
{
	struct calls *calls = shard;
	const struct nrm_task *task = NULL;
	GArray *starts = NULL;

	for (size_t i = 0; !batch->warming && i < batch->edge_count; i++) {
		const struct nrm_call_edge *edge = &batch->edges[i];

		if (!facts_of(calls, edge->node).function)
			continue;
		if (!starts || edge->task != task) {
			task = edge->task;
			if (!g_hash_table_contains(calls->starts, task))
				g_hash_table_insert(calls->starts, (void *)task,
						    TABLE_NEW(uint64_t));
			starts = g_hash_table_lookup(calls->starts, task);
		}
		if (!(edge->flags & NRM_EDGE_LEAVE)) {
			const uint64_t start =
				edge->flags & NRM_EDGE_UNDER_WAY
					? start_of_open_call(calls, edge->task, edge->node)
					: edge->position;

			g_array_append_val(starts, start);
		} else {
			leave(calls, edge,
			      starts->len ? g_array_index(starts, uint64_t, --starts->len)
					  : UNKNOWN);
		}
	}
}

static void merge_function(struct function_calls *all, const struct function_calls *more)
{
	all->count += more->count;
	all->sum += more->sum;
	all->least = MIN(all->least, more->least);
	all->recursive |= more->recursive;
	for (int i = 0; i < SLOWEST_KEPT; i++)
		offer_slow_call(all, &more->slowest[i]);
}

static void merge(void *study, void *later)
{
	struct calls *all = ((struct study *)study)->analyses[ANALYSIS_CALLS], *shard = later;

	for (guint i = 0; i < shard->headless->len; i++) {
		struct headless_call *ended =
			&g_array_index(shard->headless, struct headless_call, i);

		ended->call.start =
			MIN(start_of_open_call(all, ended->call.task, ended->node),
			    ended->call.end - MIN(ended->call.instructions, ended->call.end));
		count_call(all, ended->node, &ended->call);
	}
	for (guint i = 0; i < shard->open.items->len; i++) {
		const struct open_call *open = &TALLY_ITEMS(shard->open, struct open_call)[i];

		*(struct open_call *)tally_at(&all->open, open) = *open;
	}
	for (guint i = 0; i < shard->buckets.items->len; i++) {
		const struct bucket *more = &TALLY_ITEMS(shard->buckets, struct bucket)[i];
		struct bucket *bucket = tally_at(&all->buckets, more);

		if (!bucket->count)
			bucket->example = more->example;
		bucket->count += more->count;
	}
	for (guint id = 0; id < shard->functions->len; id++)
		if (shard->functions->pdata[id])
			merge_function(function_at(all, id), shard->functions->pdata[id]);
	calls_free(shard);
}

static void *start(struct study *study)
{
	replay_add(study->replay, &(struct nrm_analysis){ .context = study,
							  .flags = NRM_ANALYSIS_STACKS,
							  .shard_new = calls_new,
							  .batch = take_batch,
							  .merge = merge });
	return calls_new(study);
}

/* A call that is as long as this percentage of all calls, or longer. */
static const struct call *percentile(const struct function_calls *function, unsigned int percent)
{
	const struct bucket *bucket = function->buckets;

	for (uint64_t passed = bucket->count; passed * 100 < function->count * percent;
	     passed += bucket->count)
		bucket++;
	return &bucket->example;
}

static int compare_buckets(const void *left, const void *right)
{
	const struct bucket *a = left, *b = right;

	return order_of(a->function, b->function) ?: order_of(a->rounded, b->rounded);
}

/* The outermost call of a recursion is no outlier. */
static int greatest_excess_first(const void *left, const void *right)
{
	const struct function_calls *a = *(void *const *)left, *b = *(void *const *)right;

	return order_of(a->recursive, b->recursive) ?: order_of(b->excess, a->excess) ?: order_of(b->sum, a->sum) ?: strcmp(a->function->name, b->function->name);
}

static GPtrArray *rank_functions(struct calls *calls)
{
	GPtrArray *ranked = g_ptr_array_new();

	g_array_sort(calls->buckets.items, compare_buckets);
	for (guint i = 0; i < calls->buckets.items->len; i++) {
		const struct bucket *bucket = &TALLY_ITEMS(calls->buckets, struct bucket)[i];
		struct function_calls *function = function_at(calls, bucket->function);

		if (function->bucket_count++)
			continue;
		function->buckets = bucket;
		function->function =
			nrm_replay_function(calls->study->replay->core, bucket->function);
		g_ptr_array_add(ranked, function);
	}
	for (guint i = 0; i < ranked->len; i++) {
		struct function_calls *function = ranked->pdata[i];

		function->excess =
			function->slowest->instructions - percentile(function, 50)->instructions;
	}
	g_ptr_array_sort(ranked, greatest_excess_first);
	return ranked;
}

static json_t *histogram_to_json(const struct function_calls *function)
{
	json_t *list = json_array(), *row = NULL;

	for (size_t i = 0; i < function->bucket_count; i++) {
		const uint64_t from = 1ULL
				      << (63 - __builtin_clzll(function->buckets[i].rounded | 1));

		if (result_count(row, "from") != from) {
			row = json_pack("{sI sI}", "from", json_count(from), "to",
					json_count(2 * from - 1));
			json_array_append_new(list, row);
		}
		result_set_count(row, "count",
				 result_count(row, "count") + function->buckets[i].count);
	}
	return list;
}

static json_t *call_to_json(const struct call *call)
{
	return json_pack("{si sI sI sI}", "tid", call->task->tid, "position",
			 json_count(call->start), "span", json_count(call->end - call->start),
			 "instructions", json_count(call->instructions));
}

static json_t *function_to_json(const struct function_calls *function)
{
	json_t *slowest = json_array();

	for (int i = 0; i < SLOWEST_KEPT && function->slowest[i].task; i++)
		json_array_append_new(slowest, call_to_json(&function->slowest[i]));
	return json_pack("{so so sb sI sI sI sI sI sI sI so so so}", "function",
			 json_text(function->function->bare_name), "module",
			 json_text(function->function->module_path), "recursive",
			 function->recursive, "calls", json_count(function->count), "total",
			 json_count(function->sum), "least", json_count(function->least), "median",
			 json_count(percentile(function, 50)->instructions), "p90",
			 json_count(percentile(function, 90)->instructions), "p99",
			 json_count(percentile(function, 99)->instructions), "most",
			 json_count(function->slowest->instructions), "histogram",
			 histogram_to_json(function), "slowest", slowest, "median_call",
			 call_to_json(percentile(function, 50)));
}

static struct nrm_error *describe(void *state, G_GNUC_UNUSED json_t *totals, json_t *results)
{
	struct calls *calls = state;
	const struct study *study = calls->study;
	const char *wanted = study->request.function;
	g_autoptr(GPtrArray) ranked = rank_functions(calls);
	unsigned int contrasts = 0;
	json_t *list;

	if (wanted && !ranked->len)
		return nrm_error_new(
			"no whole call of '%s' is in the selection; -calls alone lists the functions, and an inlined one has no calls",
			wanted);
	list = json_array();
	json_object_update_new(
		results, json_pack("{so so}", "function", json_text(wanted), "functions", list));
	for (guint i = 0; i < MIN(ranked->len, study->request.top); i++) {
		const struct function_calls *function = ranked->pdata[i];
		const struct call *median = percentile(function, 50);
		json_t *row = function_to_json(function);

		json_array_append_new(list, row);
		if (function->excess &&
		    (wanted || call_is_outlier(function->slowest, median, function->count)) &&
		    (wanted || !function->recursive) && contrasts++ < MOST_CONTRASTS)
			NRM_TRY(call_contrast(study->replay, function->slowest, median,
					      study->request.top, row));
	}
	return NULL;
}

static void print_details(const json_t *function, struct output *out)
{
	const json_t *row;

	output_text(out, "\nCalls of ");
	place_print(function, out);
	output_printf(out, ", by length:\n");
	RESULT_FOR_EACH(row, function, "histogram")
	output_printf(
		out, "%12" PRIu64 " to %-12" PRIu64 " %12" PRIu64 "  %.*s\n",
		result_count(row, "from"), result_count(row, "to"), result_count(row, "count"),
		(int)(percent_of(result_count(row, "count"), result_count(function, "calls")) *
			      BAR_COLUMNS / 100 +
		      0.99),
		"########################################");
	output_printf(out, "\n%12s %9s  %s\n", "Slowest", "Thread", "To select it");
	RESULT_FOR_EACH(row, function, "slowest")
	output_printf(out, "%12" PRIu64 " %9" PRIu64 "  -skip %" PRIu64 " -count %" PRIu64 "\n",
		      result_count(row, "instructions"), result_count(row, "tid"),
		      result_count(row, "position"), result_count(row, "span"));
	call_contrast_print(function, out);
}

static void print(G_GNUC_UNUSED const json_t *totals, const json_t *results, struct output *out)
{
	static const struct cost_layout columns = {
		.count = 6,
		.columns = { { "calls", "Calls", NULL },
			     { "least", "Least", NULL },
			     { "median", "Median", NULL },
			     { "p90", "90%", NULL },
			     { "p99", "99%", NULL },
			     { "most", "Most", NULL } },
	};
	const json_t *function;

	output_text(out, "Calls: the instructions of each, with its callees.");
	output_text(
		out,
		result_text(results, "function")
			? "\n"
			: " The slowest call of the first function\nexceeds its median the most. -calls SYMBOL shows one function in full.\n");
	costs_print_table(&columns, results, "functions", "Function", place_print, out);
	RESULT_FOR_EACH(function, results, "functions")
	if (result_text(results, "function"))
		print_details(function, out);
}

const struct analysis_type calls_analysis = {
	.name = "calls",
	.needs = NRM_CAP_INSTRUCTIONS,
	.start = start,
	.describe = describe,
	.print = print,
	.free = calls_free,
};
