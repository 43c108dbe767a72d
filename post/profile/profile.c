// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/io/numbers.h"
#include "post/profile/weigh.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static bool is_folded(const struct profile *profile, const struct nrm_function *function)
{
	return function->flags & NRM_FUNCTION_INLINED && !(profile->details & PROFILE_INLINED);
}

enum role profile_role(const struct profile *profile, enum role caller,
		       const struct nrm_function *function)
{
	if (is_folded(profile, function))
		return caller;
	if (caller == ROLE_HIDDEN)
		return filter_focuses_on(profile->filter, function) ? ROLE_OWN : ROLE_HIDDEN;
	if (function->flags & NRM_FUNCTION_INLINED)
		return caller;
	return filter_charges(profile->filter, function) ? ROLE_CHARGED : ROLE_OWN;
}

struct placement profile_place(struct profile *profile, struct placement caller,
			       const struct nrm_function *function)
{
	const enum role role =
		caller.depth == NRM_MAX_STACK_DEPTH
			? ROLE_CHARGED
			: profile_role(profile, caller.role ?: ROLE_HIDDEN, function);

	if (role != ROLE_OWN || is_folded(profile, function))
		return (struct placement){ caller.node, caller.depth, role };
	return (struct placement){ tree_child(&profile->tree, caller.node, function->id),
				   caller.depth + 1, role };
}

static bool samples_are_timed(const struct replay *replay)
{
	return !strcmp(nrm_trace_property(replay->trace, "sample.unit") ?: "ns", "ns");
}

const char *sample_weight_unit(const struct replay *replay)
{
	if (samples_are_timed(replay))
		return "nanoseconds";
	return nrm_trace_property(replay->trace, "sample.event") ?: "events";
}

static enum profile_unit unit_of(const struct replay *replay, const struct profile_axis *axis)
{
	if (axis ? !axis->is_time : !(replay->info->capabilities & NRM_CAP_SAMPLES))
		return PROFILE_INSTRUCTIONS;
	return samples_are_timed(replay) ? PROFILE_NANOSECONDS : PROFILE_EVENTS;
}

const char *profile_weight_unit(const struct replay *replay)
{
	return unit_of(replay, NULL) == PROFILE_INSTRUCTIONS ? "instructions"
							     : sample_weight_unit(replay);
}

void profile_finish(struct profile *profile)
{
	if (profile->unit == PROFILE_INSTRUCTIONS)
		weigh_instructions_finish(profile);
	TALLY_FOR_EACH(profile->stacks, struct profile_stack, stack) {
		struct tree_node *node = tree_node(&profile->tree, stack->node);

		node->self += stack->weight;
		if (stack->state != NRM_SAMPLE_RUNNING)
			node->waiting += stack->weight;
		profile->total += stack->weight;
		profile->samples += stack->samples;
	}
	tree_finish(&profile->tree);
}

struct nrm_error *profile_prepare(struct replay *replay, const struct profile_filter *filter,
				  unsigned int details, const struct profile_axis *axis,
				  struct profile **ret)
{
	NRM_TRY(filter_check(filter, replay));

	struct profile *profile = *ret = g_new(struct profile, 1);

	*profile = (struct profile){
		.replay = replay,
		.filter = filter,
		.details = details,
		.axis = axis,
		.unit = unit_of(replay, axis),
		.stacks = TALLY_NEW(struct profile_stack, weight),
		.spots = TALLY_NEW(struct profile_spot, weight),
		.pieces = TALLY_NEW(struct profile_piece, runs),
		.calls = TALLY_NEW(struct profile_call, weight),
		.placements = TABLE_NEW(struct placement),
	};
	tree_init(&profile->tree);
	replay->shows_inlined |= details & PROFILE_INLINED;
	if (profile->unit == PROFILE_INSTRUCTIONS)
		weigh_instructions(profile);
	else
		weigh_samples(profile);
	return NULL;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	tree_clear(&profile->tree);
	tally_clear(&profile->stacks);
	tally_clear(&profile->spots);
	tally_clear(&profile->pieces);
	tally_clear(&profile->calls);
	g_array_unref(profile->placements);
	g_free(profile);
}

static void notice_cut_stacks(const struct profile *profile)
{
	static const char *const causes[] = {
		[NRM_STACK_CUT_COPY] =
			"they went on outside the copy of the stack; 'post -stats' has the recorder's advice",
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

struct nrm_error *profile_prepare_report(struct replay *replay, unsigned int details,
					 struct profile **ret)
{
	if (!(replay->info->capabilities & (NRM_CAP_INSTRUCTIONS | NRM_CAP_SAMPLES)))
		return nrm_error_new(
			"%s has neither samples nor instructions to weigh; record it with 'swtrace profile' or 'swtrace run'",
			replay->path);
	return profile_prepare(replay, &profile_filter_given, details, NULL, ret);
}

struct nrm_error *profile_finish_report(struct profile *profile)
{
	const struct profile_filter *filter = profile->filter;
	const struct replay *replay = profile->replay;

	profile_finish(profile);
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
