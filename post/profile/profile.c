// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/io/numbers.h"
#include "post/profile/gather.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct placement profile_place(struct profile *profile, struct placement caller,
			       const struct nrm_function *function)
{
	if (!caller.node && !filter_focuses_on(profile->filter, function))
		return caller;
	if (caller.node &&
	    (caller.depth == NRM_MAX_STACK_DEPTH || filter_charges(profile->filter, function)))
		return (struct placement){ caller.node, caller.depth, true };
	return (struct placement){ tree_child(&profile->tree, caller.node, function->id),
				   caller.depth + 1, false };
}

static bool samples_are_timed(const struct replay *replay)
{
	return !strcmp(nrm_reader_property(replay->reader, "sample.unit") ?: "ns", "ns");
}

const char *sample_weight_unit(const struct replay *replay)
{
	if (samples_are_timed(replay))
		return "nanoseconds";
	return nrm_reader_property(replay->reader, "sample.event") ?: "events";
}

static enum profile_unit unit_of(const struct replay *replay)
{
	if (!(replay->info->capabilities & NRM_CAP_SAMPLES))
		return PROFILE_INSTRUCTIONS;
	return samples_are_timed(replay) ? PROFILE_NANOSECONDS : PROFILE_EVENTS;
}

const char *profile_weight_unit(const struct replay *replay)
{
	return unit_of(replay) == PROFILE_INSTRUCTIONS ? "instructions"
						       : sample_weight_unit(replay);
}

static struct nrm_error *gather(struct profile *profile)
{
	NRM_TRY(filter_check(profile->filter, profile->replay));
	NRM_TRY(replay_rewind(profile->replay));
	NRM_TRY(profile->unit == PROFILE_INSTRUCTIONS ? gather_instructions(profile)
						      : gather_samples(profile));
	for (unsigned int i = 0; i < profile->stacks.items->len; i++) {
		const struct profile_stack *stack =
			&TALLY_ITEMS(profile->stacks, struct profile_stack)[i];
		struct tree_node *node = tree_node(&profile->tree, stack->node);

		node->self += stack->weight;
		if (stack->state != NRM_SAMPLE_RUNNING)
			node->waiting += stack->weight;
		profile->total += stack->weight;
		profile->samples += stack->samples;
	}
	tree_finish(&profile->tree);
	return NULL;
}

struct nrm_error *profile_build(struct replay *replay, const struct profile_filter *filter,
				struct profile **ret)
{
	g_autoptr(profile_t) profile = g_new(struct profile, 1);

	*profile = (struct profile){
		.replay = replay,
		.filter = filter,
		.unit = unit_of(replay),
		.stacks = TALLY_NEW(struct profile_stack, weight),
		.spots = TALLY_NEW(struct profile_spot, weight),
		.calls = TALLY_NEW(struct profile_call, weight),
	};
	tree_init(&profile->tree);
	NRM_TRY(gather(profile));
	*ret = g_steal_pointer(&profile);
	return NULL;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	tree_clear(&profile->tree);
	tally_clear(&profile->stacks);
	tally_clear(&profile->spots);
	tally_clear(&profile->calls);
	g_free(profile);
}

static void notice_cut_stacks(const struct profile *profile)
{
	static const char *const causes[] = {
		[NRM_STACK_CUT_COPY] =
			"the copy of the stack was too small; record with a larger --stack-size",
		[NRM_STACK_CUT_UNWIND] =
			"a frame has no unwind information; build that code with -fasynchronous-unwind-tables",
		[NRM_STACK_CUT_DEPTH] = "they are deeper than the format holds",
		[NRM_STACK_MISSING] = "the thread's stack could not be read",
	};

	for (unsigned int end = NRM_STACK_WHOLE + 1; end < G_N_ELEMENTS(causes); end++)
		if (profile->samples_by_stack_end[end])
			notice("%" PRIu64 " of %" PRIu64 " stacks (%.1f%%) are cut, because %s",
			       profile->samples_by_stack_end[end], profile->samples,
			       percent_of(profile->samples_by_stack_end[end], profile->samples),
			       causes[end]);
}

struct nrm_error *profile_for_report(struct replay *replay, struct profile **ret)
{
	const struct profile_filter *filter = &profile_filter_given;
	g_autoptr(profile_t) profile = NULL;

	if (!(replay->info->capabilities & (NRM_CAP_INSTRUCTIONS | NRM_CAP_SAMPLES)))
		return nrm_error_new(
			"%s has neither samples nor instructions to weigh; record it with 'swtrace profile' or 'swtrace run'",
			replay->path);
	NRM_TRY(profile_build(replay, filter, &profile));
	if (!profile->total && filter->focus)
		return nrm_error_new(
			"no selected stack in %s holds '%s'; -functions lists the names",
			replay->path, filter->focus);
	if (!profile->total)
		return nrm_error_new(
			"nothing in %s matches the selection; widen it, or see what the trace holds with -stats",
			replay->path);
	if (profile->lost_samples)
		notice("%" PRIu64
		       " samples were lost; record with a larger --buffer-size or a lower --rate",
		       profile->lost_samples);
	notice_cut_stacks(profile);
	*ret = g_steal_pointer(&profile);
	return NULL;
}

uint64_t profile_least(const struct profile *profile, double default_percent)
{
	double percent = profile->filter->has_clip ? profile->filter->clip : default_percent;

	return MAX(1, (uint64_t)ceil((double)profile->total * percent / 100));
}

double profile_percent(const struct profile *profile, uint64_t weight)
{
	return percent_of(weight, profile->total);
}

const char *profile_unit_name(const struct profile *profile)
{
	return profile->unit == PROFILE_NANOSECONDS ? "ms" : profile_weight_unit(profile->replay);
}

struct weight_text profile_weight_text(const struct profile *profile, uint64_t weight)
{
	struct weight_text result;

	if (profile->unit == PROFILE_NANOSECONDS)
		snprintf(result.text, sizeof(result.text), "%.1f", (double)weight / 1e6);
	else
		snprintf(result.text, sizeof(result.text), "%" PRIu64, weight);
	return result;
}
