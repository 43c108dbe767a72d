// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/call_contrast.h"

#include "post/analyses/costs.h"

enum column {
	SLOW,
	MEDIAN,
	FURTHER,
	COLUMN_COUNT,
};

static const struct cost_layout layout = {
	.rank = FURTHER,
	.count = COLUMN_COUNT,
	.columns = { { "slowest", "Slowest", NULL },
		     { "median", "Median", NULL },
		     { "further", NULL, NULL } },
};

struct count {
	const struct nrm_task *task;
	enum column column;
	struct costs costs;
};

static void *shard_new(void *context)
{
	const struct count *all = context;
	struct count *shard = g_new(struct count, 1);

	*shard = (struct count){ all->task, all->column, costs_new(&layout) };
	return shard;
}

static void take_batch(void *state, const struct nrm_batch *batch)
{
	struct count *shard = state;

	for (size_t i = 0; i < batch->block_count && batch->event->task == shard->task; i++)
		for (uint32_t k = 0; k < batch->blocks[i].code->insn_count; k++)
			costs_at(&shard->costs,
				 batch->blocks[i].code->sites[k]->id)[shard->column]++;
}

static void merge(void *context, void *state)
{
	g_autofree struct count *shard = state;

	costs_add(&((struct count *)context)->costs, &shard->costs);
	costs_clear(&shard->costs);
}

static struct nrm_error *count_call(struct replay *replay, const struct call *call,
				    enum column column, struct count *count)
{
	const struct nrm_analysis analysis = {
		.context = count, .shard_new = shard_new, .batch = take_batch, .merge = merge
	};
	const struct nrm_selection selection = { .tid = replay->settings.tid,
						 .skip = call->start,
						 .count = call->end - call->start };

	count->task = call->task;
	count->column = column;
	return nrm_replay_pass(replay->core, &selection, &analysis, 1, 0);
}

struct nrm_error *call_contrast(struct replay *replay, const struct call *slow,
				const struct call *median, uint64_t top, json_t *function)
{
	struct count count = { .costs = costs_new(&layout) };
	struct nrm_error *error = count_call(replay, slow, SLOW, &count)
					  ?: count_call(replay, median, MEDIAN, &count);
	json_t *tables = json_object();

	for (uint32_t site = 0; site < count.costs.rows->len; site++) {
		uint64_t *row = costs_at(&count.costs, site);

		row[FURTHER] = row[SLOW] - MIN(row[MEDIAN], row[SLOW]);
	}
	costs_to_json(&count.costs, replay, top, NULL, tables);
	json_object_set_new(function, "outlier", tables);
	costs_clear(&count.costs);
	return error;
}

static void print_line(const json_t *row, struct output *out)
{
	place_print(row, out);
	place_print_code(row, out);
}

void call_contrast_print(const json_t *function, struct output *out)
{
	const json_t *tables = json_object_get(function, "outlier");

	if (!tables)
		return;
	output_text(out,
		    "\nThe instructions that the slowest call ran more often than a median one:\n");
	costs_print_table(&layout, tables, "functions", "Function", place_print, out);
	costs_print_table(&layout, tables, "lines", "Line", print_line, out);
}
