// SPDX-License-Identifier: GPL-3.0-or-later
/* -samples: a tab-separated line a sample. */
#include <inttypes.h>

#include "post/profile/table.h"

struct listing {
	struct output *out;
	const struct profile *profile;
};

static void print_sample(void *context, const struct nrm_event *event, uint32_t node)
{
	const struct listing *listing = context;
	struct replay *replay = listing->profile->replay;

	if (event->kind != NRM_EVENT_SAMPLE)
		return;
	const struct nrm_frame *frame = nrm_trace_frame(replay->trace, event->sample.frame);

	output_printf(listing->out, "%.6f\t%d\t%d\t%" PRIu64 "\t%s\t%" PRIu64 "\t%" PRIx64 "\t%s",
		      (double)(event->time - replay->info->start_time) / 1e9, event->task->pid,
		      event->task->tid, event->sample.cpu,
		      nrm_sample_state_name(event->sample.state), event->sample.weight,
		      frame ? frame->address : 0,
		      event->sample.stack_end == NRM_STACK_WHOLE ? "whole" : "cut");
	while (node) {
		const struct tree_node *at = tree_node(&listing->profile->tree, node);

		output_printf(listing->out, "\t%s",
			      replay_function(replay, at->function)->bare_name);
		node = at->parent;
	}
	output_char(listing->out, '\n');
}

static struct nrm_error *print_samples(struct report_job *job, struct profile *profile)
{
	output_printf(job->out,
		      "# seconds\tpid\ttid\tcpu\tstate\t%s\taddress\tstack\tfunction\tcallers\n",
		      profile->unit == PROFILE_NANOSECONDS ? "nanoseconds" : "events");
	return profile_each_event(profile, print_sample, &(struct listing){ job->out, profile });
}

PROFILE_REPORT(samples_report, print_samples, PROFILE_INLINED, .name = "samples",
	       .help = "the samples as a table", .needs = NRM_CAP_SAMPLES);
