/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/summary.h"

#include <inttypes.h>

/* Below this share, time that the timer did not see is rounding. */
#define NOTABLE_PERCENT 5
#define NOTABLE_NS 20000000

static double percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * part / whole : 0;
}

static const char *worst_file(GHashTable *counts)
{
	const char *worst = "";
	void *path, *count, *most = NULL;
	GHashTableIter each;

	g_hash_table_iter_init(&each, counts);
	while (g_hash_table_iter_next(&each, &path, &count)) {
		if (count > most) {
			most = count;
			worst = path;
		}
	}
	return worst;
}

static void tell_cut_copies(double share, const struct source *source, struct recording *recording)
{
	g_autofree char *remedy =
		source->stack_size < source->largest_stack_size
			? g_strdup_printf("raise --stack-size (up to %" PRIu64 "K)",
					  (source->largest_stack_size + 1023) >> 10)
			: g_strdup(
				  "the driver (pi_load.sh) copies more, and a free CPU lets the rest "
				  "be read in time");

	recording_notice(recording,
			 "%.3g%% of the stacks are cut because they went on outside the %" PRIu64
			 " KiB that were copied; %s",
			 share, (source->stack_size + 1023) >> 10, remedy);
}

static void tell_stacks(const struct sampling_summary *summary, const struct source *source,
			struct recording *recording)
{
	const uint64_t *weight = summary->store.weight;
	const char *file = worst_file(summary->cut_files);
	uint64_t total = 0;

	for (int end = 0; end < STACK_ENDS; end++)
		total += weight[end];
	if (summary->cut_with_room > summary->cut_without_room)
		recording_notice(
			recording,
			"%.3g%% of the stacks are cut because they went on past an untouched page "
			"or on another stack, which could not be read in time; leave a CPU free",
			percent(weight[NRM_STACK_CUT_COPY], total));
	else if (weight[NRM_STACK_CUT_COPY])
		tell_cut_copies(percent(weight[NRM_STACK_CUT_COPY], total), source, recording);
	if (weight[NRM_STACK_CUT_UNWIND])
		recording_notice(recording,
				 "%.3g%% of the stacks are cut at code without unwind tables, most "
				 "often in %s; build it with -fasynchronous-unwind-tables or with "
				 "frame pointers",
				 percent(weight[NRM_STACK_CUT_UNWIND], total),
				 *file ? file : "generated code");
	if (summary->foreign)
		recording_notice(
			recording,
			"32-bit code is not unwound; build the program for 64 bits to see its callers");
	if (weight[NRM_STACK_CUT_DEPTH])
		recording_notice(
			recording,
			"%.3g%% of the stacks are cut because they are deeper than a trace "
			"can hold; their innermost frames were kept",
			percent(weight[NRM_STACK_CUT_DEPTH], total));
	if (summary->waits_refused)
		recording_notice(recording,
				 "the stacks of some waiting threads could not be read; that takes "
				 "the right to ptrace them: run as root, or run `sudo sysctl "
				 "kernel.yama.ptrace_scope=0`");
	else if (percent(weight[NRM_STACK_MISSING], total) >= 1)
		recording_notice(
			recording,
			"%.3g%% of the time has no stack, because those waits ended before "
			"they could be looked at; raise --rate, or leave a CPU free",
			percent(weight[NRM_STACK_MISSING], total));
	if (percent(summary->completed_live, summary->taken) >= 1)
		recording_notice(recording,
				 "%.3g%% of the stacks went on outside their copy; their outer "
				 "frames were read from the running program just after the sample",
				 percent(summary->completed_live, summary->taken));
}

static void tell_losses(const struct sampling_summary *summary, const struct source *source,
			struct recording *recording)
{
	uint64_t seen = summary->taken_weight + summary->paused_weight;
	uint64_t unseen = summary->cpu_time - MIN(summary->cpu_time, seen);

	if (summary->lost_samples)
		recording_notice(
			recording,
			"%" PRIu64 " samples (%.3g%%) were lost to a full buffer; raise "
			"--buffer-size (now %" PRIu64 "K), or lower --rate or --stack-size",
			summary->lost_samples,
			percent(summary->lost_samples, summary->lost_samples + summary->taken),
			source->buffer_size >> 10);
	if (summary->lost_events)
		recording_notice(
			recording,
			"%" PRIu64 " records of threads, mappings and switches were lost, so "
			"some names or waits are missing; raise --buffer-size (now %" PRIu64 "K)",
			summary->lost_events, source->buffer_size >> 10);
	if (summary->throttled)
		recording_notice(recording,
				 "the kernel held sampling back %" PRIu64
				 " times, so weights are too "
				 "low; lower --rate, or raise kernel.perf_event_max_sample_rate",
				 summary->throttled);
	if (source->unseen_time && !summary->lost_samples && unseen >= NOTABLE_NS &&
	    percent(unseen, summary->cpu_time) >= NOTABLE_PERCENT)
		recording_notice(recording,
				 "%.3g%% of the CPU time is not in the profile: it was spent %s",
				 percent(unseen, summary->cpu_time), source->unseen_time);
}

static void tell_thinning(const struct store_totals *store, struct recording *recording)
{
	if (store->quantum)
		recording_notice(recording,
				 "to stay under --max-size, %" PRIu64 " of %" PRIu64
				 " samples were "
				 "kept, evenly over the run and with their weights raised",
				 store->kept, store->offered);
	if (store->too_large)
		recording_notice(
			recording,
			"the file may pass --max-size: its marks fill that much; raise the limit");
}

void sampling_summary_store(const struct sampling_summary *summary, const struct source *source,
			    struct recording *recording)
{
	tell_stacks(summary, source, recording);
	tell_losses(summary, source, recording);
	tell_thinning(&summary->store, recording);
}
