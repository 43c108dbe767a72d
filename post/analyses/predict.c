// SPDX-License-Identifier: GPL-3.0-or-later
/* -predict: conditional and indirect branches under two predictors. Returns count as predicted. */
#include "post/analyses/analysis.h"
#include "post/analyses/models/predictors.h"
#include "post/analyses/references.h"
#include "post/io/numbers.h"

/* Instructions on which a shard's predictors learn before they are judged. */
#define WARM_UP 1000000

enum column {
	CONDITIONAL,
	TAKEN,
	INDIRECT,
	SIMPLE_CONDITIONAL,
	SIMPLE_INDIRECT,
	TAGE_CONDITIONAL,
	TAGE_INDIRECT,
	SIMPLE_MISPREDICTS,
	TAGE_MISPREDICTS,
	COLUMN_COUNT,
};

static const struct cost_layout layout = {
	.rank = TAGE_MISPREDICTS,
	.count = COLUMN_COUNT,
	.columns = {
		[CONDITIONAL] = { "conditional_branches", "Conditional", "Bc", true },
		[TAKEN] = { "taken_branches", "Taken", NULL },
		[INDIRECT] = { "indirect_branches", "Indirect", "Bi", true },
		[SIMPLE_CONDITIONAL] = { "simple_conditional_mispredicts", NULL, "Bcm" },
		[SIMPLE_INDIRECT] = { "simple_indirect_mispredicts", NULL, "Bim" },
		[TAGE_CONDITIONAL] = { "tage_conditional_mispredicts", NULL, "BcmTage" },
		[TAGE_INDIRECT] = { "tage_indirect_mispredicts", NULL, "BimTage" },
		[SIMPLE_MISPREDICTS] = { "simple_mispredicts", "Simple", NULL },
		[TAGE_MISPREDICTS] = { "tage_mispredicts", "TAGE", NULL },
	},
};

struct branch {
	uint64_t key; /* See tage_key(). */
	uint64_t next; /* What follows it in the block; NRM_NO_ADDRESS at the block's end. */
	uint64_t end;
	const struct nrm_site *site;
	uint32_t simple_address;
	bool conditional;
	uint64_t counts[2]; /* By whether it was taken. */
	uint64_t simple_wrong, tage_wrong;
};

struct plan {
	uint32_t count;
	struct branch branches[];
};

struct shard {
	unsigned int unused_address_bits;
	GPtrArray *plans;
	bool warming;
	uint64_t history;
	struct simple_predictor simple;
	struct tage_predictor tage;
};

struct predictions {
	struct study *study;
	struct costs costs;
};

static void *shard_new(void *context)
{
	const struct predictions *predictions = context;
	struct shard *shard = g_new0(struct shard, 1);

	shard->unused_address_bits =
		predictions->study->replay->info->arch == NRM_ARCH_X86_64 ? 0 : 2;
	shard->plans = g_ptr_array_new_with_free_func(g_free);
	return shard;
}

static struct plan *plan_new(const struct shard *shard, const struct nrm_code *code)
{
	struct plan *plan = g_malloc0(sizeof(*plan) + code->insn_count * sizeof(plan->branches[0]));

	for (uint32_t i = 0; i < code->insn_count; i++) {
		const struct nrm_site *site = code->sites[i];

		if (nrm_site_is_conditional(site) || site->facts.flow == NRM_FLOW_INDIRECT_JUMP ||
		    site->facts.flow == NRM_FLOW_INDIRECT_CALL)
			plan->branches[plan->count++] = (struct branch){
				/* By the module's addresses, so that ASLR changes no result. */
				.key = tage_key(site->module_address),
				.next = i + 1 < code->insn_count ? code->sites[i + 1]->address
								 : NRM_NO_ADDRESS,
				.end = nrm_site_end(site),
				.site = site,
				.simple_address =
					site->module_address >> shard->unused_address_bits,
				.conditional = nrm_site_is_conditional(site),
			};
	}
	return g_realloc(plan, sizeof(*plan) + plan->count * sizeof(plan->branches[0]));
}

static void forget_counts(struct plan *plan)
{
	for (uint32_t i = 0; plan && i < plan->count; i++) {
		struct branch *branch = &plan->branches[i];

		branch->counts[0] = branch->counts[1] = branch->simple_wrong = branch->tage_wrong =
			0;
	}
}

static void take_batch(void *state, const struct nrm_batch *batch)
{
	struct shard *shard = state;
	uint64_t history = shard->history;

	for (guint i = 0; shard->warming && !batch->warming && i < shard->plans->len; i++)
		forget_counts(shard->plans->pdata[i]);
	shard->warming = batch->warming;
	for (const struct nrm_executed_block *block = batch->blocks,
					     *end = block + batch->block_count;
	     block < end; block++) {
		void **slot = code_slot(shard->plans, block->code);
		struct plan *plan = *slot ?: (*slot = plan_new(shard, block->code));

		for (struct branch *branch = plan->branches, *last = branch + plan->count;
		     branch < last; branch++) {
			uint64_t next = branch->next;

			if (next == NRM_NO_ADDRESS) {
				if (G_UNLIKELY(block->successor == NRM_NO_ADDRESS))
					break;
				next = block->successor - block->shift;
			}
			if (G_LIKELY(branch->conditional)) {
				const bool taken = next != branch->end;

				branch->counts[taken]++;
				branch->simple_wrong += simple_branch(
					&shard->simple, branch->simple_address, history, taken);
				if (tage_branch(&shard->tage, branch->key, history, taken))
					branch->tage_wrong++;
				history = history << 1 | taken;
			} else {
				branch->counts[false]++;
				branch->simple_wrong +=
					simple_jump(&shard->simple, branch->simple_address, next);
				branch->tage_wrong +=
					tage_jump(&shard->tage, branch->key, history, next);
			}
		}
	}
	shard->history = history;
}

static void count_plan(struct costs *costs, const struct plan *plan)
{
	for (uint32_t i = 0; plan && i < plan->count; i++) {
		const struct branch *branch = &plan->branches[i];
		uint64_t *sums = costs_at(costs, branch->site->id);

		sums[branch->conditional ? CONDITIONAL : INDIRECT] +=
			branch->counts[false] + branch->counts[true];
		sums[TAKEN] += branch->counts[true];
		sums[branch->conditional ? SIMPLE_CONDITIONAL : SIMPLE_INDIRECT] +=
			branch->simple_wrong;
		sums[branch->conditional ? TAGE_CONDITIONAL : TAGE_INDIRECT] += branch->tage_wrong;
		sums[SIMPLE_MISPREDICTS] += branch->simple_wrong;
		sums[TAGE_MISPREDICTS] += branch->tage_wrong;
	}
}

static void merge(void *context, void *state)
{
	struct predictions *predictions = context;
	g_autofree struct shard *shard = state;

	for (guint i = 0; !shard->warming && i < shard->plans->len; i++)
		count_plan(&predictions->costs, shard->plans->pdata[i]);
	g_ptr_array_unref(shard->plans);
}

static void *start(struct study *study)
{
	struct predictions *predictions = g_new(struct predictions, 1);

	*predictions = (struct predictions){ study, costs_new(&layout) };
	replay_add(study->replay, &(struct nrm_analysis){ .context = predictions,
							  .warm_up = WARM_UP,
							  .shard_new = shard_new,
							  .batch = take_batch,
							  .merge = merge });
	return predictions;
}

static struct nrm_error *describe(void *state, json_t *totals, json_t *results)
{
	const struct predictions *predictions = state;

	costs_totals_to_json(&predictions->costs, totals);
	costs_to_json(&predictions->costs, predictions->study->replay,
		      predictions->study->request.top, NULL, results);
	return NULL;
}

static void print_kind(const json_t *totals, const char *title, enum column all, enum column simple,
		       enum column tage, struct output *out)
{
	const uint64_t count = result_count(totals, layout.columns[all].key);
	const uint64_t wrong[] = { result_count(totals, layout.columns[simple].key),
				   result_count(totals, layout.columns[tage].key) };

	output_printf(out, "%-11s %14" PRIu64, title, count);
	for (int i = 0; i < 2; i++)
		output_printf(out, " %14" PRIu64 " %6.2f%%", wrong[i], percent_of(wrong[i], count));
	output_char(out, '\n');
}

static void print(const json_t *totals, const json_t *results, struct output *out)
{
	output_printf(out, "%-11s %14s %22s %22s\n", "Branches", "Executed", "Mispredicted: simple",
		      "TAGE-like");
	print_kind(totals, "Conditional", CONDITIONAL, SIMPLE_CONDITIONAL, TAGE_CONDITIONAL, out);
	print_kind(totals, "Indirect", INDIRECT, SIMPLE_INDIRECT, TAGE_INDIRECT, out);
	output_text(
		out,
		"Both predictors are models. The TAGE-like one is nearer to a current processor.\n");
	costs_print(&layout, results, out);
}

static const struct costs *costs_by_site(const void *state)
{
	return &((const struct predictions *)state)->costs;
}

static void free_predictions(void *state)
{
	costs_clear(&((struct predictions *)state)->costs);
	g_free(state);
}

const struct analysis_type predict_analysis = {
	.name = "predict",
	.needs = NRM_CAP_INSTRUCTIONS,
	.start = start,
	.describe = describe,
	.print = print,
	.costs = costs_by_site,
	.free = free_predictions,
};
