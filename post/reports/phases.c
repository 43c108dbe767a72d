// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * -phases: the intervals that stand for a run, by SimPoint's method. An interval is a point: the
 * mean of a fixed random vector for each instruction that it ran. Intervals of one phase lie close
 * together.
 */
#include "common/intervals.h"
#include "post/analyses/models/clusters.h"
#include "post/analyses/references.h"
#include "post/code/selection.h"
#include "post/export/windows.h"
#include "post/report/report.h"

#define USUAL_INTERVAL 100000000
#define SHORTEST_INTERVAL 1000
/* Without -interval, a run is cut into at least this many. */
#define LEAST_INTERVALS 50
#define MOST_INTERVALS 1000000
#define MOST_PHASES 100

static uint64_t interval, warmup, most_phases = 10;
static bool has_interval;

struct phases {
	struct selection_range range;
	uint64_t length; /* Of an interval. */
	size_t count;
	struct point *points;
};

struct plan {
	uint64_t executions; /* In the current interval. */
	struct point sum;
};

struct shard {
	const struct phases *phases;
	GPtrArray *plans, *touched;
	GArray *points;
	size_t first; /* The interval of the first of these. */
	uint64_t end; /* Of the last, as a position. */
};

/* A site's vector depends on its module and place alone, so that each run has the same. */
static void add_site(struct point *point, const struct nrm_site *site)
{
	uint64_t bits =
		(site->module_address + ((uint64_t)g_str_hash(site->function->module_name) << 32)) *
		0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
	bits ^= bits >> 32;
	for (int i = 0; i < POINT_DIMENSIONS; i++, bits >>= 4)
		point->at[i] += (double)(bits & 15) / 7.5 - 1;
}

static struct point *current_point(const struct shard *shard)
{
	return &g_array_index(shard->points, struct point, shard->points->len - 1);
}

static void settle_interval(struct shard *shard)
{
	for (guint i = 0; i < shard->touched->len; i++) {
		struct plan *plan = shard->touched->pdata[i];

		for (int k = 0; k < POINT_DIMENSIONS; k++)
			current_point(shard)->at[k] += plan->sum.at[k] * (double)plan->executions;
		plan->executions = 0;
	}
	g_ptr_array_set_size(shard->touched, 0);
}

static void enter_interval(struct shard *shard, uint64_t position)
{
	const struct phases *phases = shard->phases;
	const size_t index = (position - phases->range.first) / phases->length;

	settle_interval(shard);
	if (!shard->points->len)
		shard->first = index;
	g_array_set_size(shard->points, index - shard->first + 1);
	shard->end = phases->range.first + (index + 1) * phases->length;
}

static void count_block(struct shard *shard, const struct nrm_code *code)
{
	void **slot = code_slot(shard->plans, code);
	struct plan *plan = *slot;

	if (G_UNLIKELY(!plan)) {
		*slot = plan = g_new0(struct plan, 1);
		for (uint32_t i = 0; i < code->insn_count; i++)
			add_site(&plan->sum, code->sites[i]);
	}
	if (!plan->executions++)
		g_ptr_array_add(shard->touched, plan);
}

static void take_batch(void *state, const struct nrm_batch *batch)
{
	struct shard *shard = state;
	uint64_t position = batch->position;

	for (size_t n = 0; !batch->warming && n < batch->block_count; n++) {
		const struct nrm_code *code = batch->blocks[n].code;

		if (G_LIKELY(position + code->insn_count <= shard->end)) {
			count_block(shard, code);
			position += code->insn_count;
			continue;
		}
		for (uint32_t i = 0; i < code->insn_count; i++, position++) {
			if (position >= shard->end)
				enter_interval(shard, position);
			add_site(current_point(shard), code->sites[i]);
		}
	}
}

static void *shard_new(void *phases)
{
	struct shard *shard = g_new(struct shard, 1);

	*shard = (struct shard){ .phases = phases,
				 .plans = g_ptr_array_new_with_free_func(g_free),
				 .touched = g_ptr_array_new(),
				 .points = TABLE_NEW(struct point) };
	return shard;
}

static void merge(void *context, void *state)
{
	struct phases *phases = context;
	g_autofree struct shard *shard = state;

	settle_interval(shard);
	for (size_t i = 0; i < shard->points->len && shard->first + i < phases->count; i++)
		for (int k = 0; k < POINT_DIMENSIONS; k++)
			phases->points[shard->first + i].at[k] +=
				g_array_index(shard->points, struct point, i).at[k] /
				(double)phases->length;
	g_ptr_array_unref(shard->plans);
	g_ptr_array_unref(shard->touched);
	g_array_unref(shard->points);
}

static void free_phases(void *state)
{
	g_free(((struct phases *)state)->points);
	g_free(state);
}

static struct nrm_error *prepare(struct report_job *job)
{
	struct phases *phases = job->state = g_new0(struct phases, 1);

	job->free_state = free_phases;
	phases->range = selection_range(job->replay);
	phases->length = has_interval ? interval : USUAL_INTERVAL;
	while (!has_interval && phases->length > SHORTEST_INTERVAL &&
	       phases->range.count / phases->length < LEAST_INTERVALS)
		phases->length /= 10;
	if (job->replay->settings.tid)
		return nrm_error_new(
			"-phases chooses among the instructions of all threads, as --intervals counts them; leave out -tid");
	if (recorded_in_windows(job->replay))
		return nrm_error_new(
			"%s holds only windows of its run; record one without --every and --intervals",
			job->replay->path);
	if (!most_phases || most_phases > MOST_PHASES)
		return nrm_error_new("-max-phases is out of range; give 1 to %d", MOST_PHASES);
	if (!phases->length || phases->length > phases->range.count ||
	    phases->range.count / phases->length > MOST_INTERVALS)
		return nrm_error_new(
			"the selection has %" PRIu64
			" instructions; give an -interval that cuts it into 1 to %d parts",
			phases->range.count, MOST_INTERVALS);
	/* A last, shorter interval cannot stand for any. */
	phases->count = phases->range.count / phases->length;
	phases->points = g_new0(struct point, phases->count);
	replay_add(job->replay, &(struct nrm_analysis){ .context = phases,
							.shard_new = shard_new,
							.batch = take_batch,
							.merge = merge });
	return NULL;
}

static struct nrm_error *run(struct report_job *job)
{
	const struct phases *phases = job->state;
	const uint64_t first = recorded_skip(job->replay) + phases->range.first;
	g_autofree size_t *representatives = g_new(size_t, phases->count);
	g_autofree size_t *members = g_new0(size_t, phases->count);
	g_autoptr(GArray) chosen = TABLE_NEW(struct interval);
	g_autofree char *text = NULL;

	clusters_find(phases->points, phases->count, most_phases, representatives);
	for (size_t i = 0; i < phases->count; i++)
		members[representatives[i]]++;
	for (size_t i = 0; i < phases->count; i++) {
		const uint64_t start = first + i * phases->length;
		const struct interval one = { start, phases->length, MIN(warmup, start),
					      (double)members[i] / (double)phases->count };

		if (members[i])
			g_array_append_val(chosen, one);
	}
	text = intervals_format(chosen);
	output_printf(
		job->out,
		"# %u of %zu intervals stand for the run. Columns: start, count, weight, warm-up.\n%s",
		chosen->len, phases->count, text);
	return NULL;
}

static const struct option_spec options[] = {
	{ "interval", "N", "instructions in an interval (100M, or less in a short run)",
	  OPTION_COUNT, &interval, &has_interval },
	{ "warmup", "N", "give each interval N instructions of warm-up", OPTION_COUNT, &warmup,
	  NULL },
	{ "max-phases", "N", "choose at most N intervals (10)", OPTION_COUNT, &most_phases, NULL },
	{ 0 },
};

static const struct report phases_report = {
	.name = "phases",
	.help = "the intervals that stand for the run, and their weights",
	.default_output = "output.phases",
	.needs = NRM_CAP_INSTRUCTIONS,
	.options = options,
	.prepare = prepare,
	.run = run,
};
REPORT_REGISTER(phases_report);
