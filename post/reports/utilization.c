// SPDX-License-Identifier: GPL-3.0-or-later
/* -utilization: how much each process, thread and CPU ran and waited. */
#include <inttypes.h>

#include "post/io/numbers.h"
#include "post/profile/table.h"

enum grouping {
	BY_PROCESS,
	BY_THREAD,
	BY_CPU
};

struct usage {
	uint64_t id;
	const char *name;
	uint64_t by_state[NRM_SAMPLE_IDLE + 1];
};

static int busiest_first(const void *left, const void *right)
{
	const struct usage *a = left, *b = right;

	return order_of(b->by_state[NRM_SAMPLE_RUNNING], a->by_state[NRM_SAMPLE_RUNNING]);
}

static GArray *sum_usage(const struct profile *profile, enum grouping grouping)
{
	struct tally usages = TALLY_NEW(struct usage, name);

	for (unsigned int i = 0; i < profile->stacks.items->len; i++) {
		const struct profile_stack *stack =
			&TALLY_ITEMS(profile->stacks, struct profile_stack)[i];
		const struct nrm_task *task = nrm_trace_task(profile->replay->trace, stack->task);
		uint32_t state =
			stack->state <= NRM_SAMPLE_IDLE ? stack->state : NRM_SAMPLE_BLOCKED;
		const uint32_t ids[] = { task->pid, task->tid, stack->cpu };
		const char *names[] = { task->process_name, task->thread_name, "" };

		if (grouping == BY_CPU ? state != NRM_SAMPLE_RUNNING : state == NRM_SAMPLE_IDLE)
			continue;
		struct usage *usage = TALLY_AT(&usages, struct usage, .id = ids[grouping]);

		usage->name = names[grouping];
		usage->by_state[state] += stack->weight;
	}
	GArray *rows = tally_finish(&usages);

	g_array_sort(rows, busiest_first);
	return rows;
}

/* The time that the filter lets through. */
static double nanoseconds_shown(const struct profile *profile)
{
	double end = (double)trace_nanoseconds(profile->replay->info);

	if (profile->filter->to)
		end = MIN(end, profile->filter->to * 1e9);
	return MAX(end - profile->filter->from * 1e9, 1);
}

static void print_group(struct output *out, const struct profile *profile, enum grouping grouping)
{
	static const char *const titles[] = { "process", "thread", "CPU" };
	g_autoptr(GArray) rows = sum_usage(profile, grouping);
	bool timed = profile->unit == PROFILE_NANOSECONDS;
	bool waits = grouping != BY_CPU && (profile->replay->info->capabilities & NRM_CAP_WAITS);
	unsigned int last_state = waits ? NRM_SAMPLE_BLOCKED : NRM_SAMPLE_RUNNING;

	output_printf(out, "#\n# %8s %8s", titles[grouping], timed ? "of a CPU" : "share");
	for (unsigned int state = 0; state <= last_state; state++)
		output_printf(out, " %12s", nrm_sample_state_name(state));
	output_text(out, grouping == BY_CPU ? "\n" : "  name\n");
	for (unsigned int i = 0; i < rows->len; i++) {
		const struct usage *usage = &g_array_index(rows, struct usage, i);
		uint64_t running = usage->by_state[NRM_SAMPLE_RUNNING];

		output_printf(out, "%10" PRIu64 " %7.1f%%", usage->id,
			      timed ? 100 * (double)running / nanoseconds_shown(profile)
				    : profile_percent(profile, running));
		for (unsigned int state = 0; state <= last_state; state++)
			output_printf(out, " %12s",
				      profile_weight_text(profile, usage->by_state[state]).text);
		output_text(out, *usage->name ? "  " : "");
		output_printable(out, usage->name);
		output_char(out, '\n');
	}
}

static struct nrm_error *print_utilization(struct report_job *job, const struct profile *profile)
{
	table_total(job->out, profile);
	output_printf(job->out, "# %.1f ms elapsed on %u CPUs\n", nanoseconds_shown(profile) / 1e6,
		      profile->replay->info->cpus);
	print_group(job->out, profile, BY_PROCESS);
	print_group(job->out, profile, BY_THREAD);
	if (profile->unit != PROFILE_INSTRUCTIONS)
		print_group(job->out, profile, BY_CPU);
	return NULL;
}

PROFILE_REPORT(utilization_report, print_utilization, PROFILE_BY_TASK, .name = "utilization",
	       .help = "running and waiting time of each process, thread and CPU");
