// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/gather.h"

struct gathering {
	struct profile *profile;
	struct event_filter filter;
	GArray *frames;
};

static void place_one(struct profile *profile, GArray *frames, uint32_t id)
{
	static const struct nrm_frame none;
	struct replay *replay = profile->replay;
	const struct nrm_frame *frame = id ? nrm_reader_frame(replay->reader, id) : &none;
	struct placed_frame caller = { 0 }, *placed = TABLE_AT(frames, struct placed_frame, id);

	if (frame->caller)
		caller = *TABLE_AT(frames, struct placed_frame, frame->caller);
	struct placement placement =
		profile_place(profile, caller.placement, replay_frame_function(replay, frame));
	uint64_t address = nrm_frame_code_address(frame);

	*placed = (struct placed_frame){
		.placement = placement,
		.known = true,
		.caller = placement.charged	  ? caller.caller
			  : caller.placement.node ? caller.owner
						  : 0,
		.owner = placement.charged ? caller.owner : id,
		.address = placement.charged
				   ? caller.address
				   : replay_module_address(replay, frame->mapping, address),
	};
}

struct placed_frame *profile_place_frame(struct profile *profile, GArray *frames, uint32_t id)
{
	if (TABLE_AT(frames, struct placed_frame, id)->known)
		return TABLE_AT(frames, struct placed_frame, id);
	g_autoptr(GArray) unplaced = g_array_new(false, false, sizeof(uint32_t));
	uint32_t at = id;

	do {
		g_array_append_val(unplaced, at);
		at = at ? nrm_reader_frame(profile->replay->reader, at)->caller : 0;
	} while (at && !TABLE_AT(frames, struct placed_frame, at)->known);
	for (unsigned int i = unplaced->len; i--;)
		place_one(profile, frames, g_array_index(unplaced, uint32_t, i));
	return TABLE_AT(frames, struct placed_frame, id);
}

static uint32_t function_of(const struct profile *profile, const struct placed_frame *frame)
{
	return tree_node(&profile->tree, frame->placement.node)->function;
}

static void add_sample(struct gathering *gathering, const struct nrm_event *event)
{
	struct profile *profile = gathering->profile;
	struct placed_frame *frame =
		profile_place_frame(profile, gathering->frames, event->sample.frame);

	if (!frame->placement.node)
		return;
	struct profile_stack *stack =
		TALLY_AT(&profile->stacks, struct profile_stack, .task = event->task->id,
			 .node = frame->placement.node, .state = event->sample.state,
			 .cpu = event->sample.cpu, .address = frame->address);

	stack->weight += event->sample.weight;
	stack->samples++;
	TALLY_AT(&profile->spots, struct profile_spot, .function = function_of(profile, frame),
		 .address = frame->address)
		->weight += event->sample.weight;
	frame = TABLE_AT(gathering->frames, struct placed_frame, frame->owner);
	frame->weight += event->sample.weight;
	frame->samples++;
	profile->samples_by_stack_end[MIN(event->sample.stack_end, NRM_STACK_MISSING)]++;
}

static void visit(void *context, const struct nrm_event *event)
{
	struct gathering *gathering = context;

	if (event->kind == NRM_EVENT_GAP && event->gap.reason == NRM_GAP_LOST_SAMPLES)
		gathering->profile->lost_samples += event->gap.count;
	if (event_filter_keeps(&gathering->filter, event) && event->kind == NRM_EVENT_SAMPLE)
		add_sample(gathering, event);
}

/* A caller has a lower id, so one pass downward carries each weight all the way out. */
static void add_calls(struct profile *profile, GArray *frames)
{
	for (uint32_t id = frames->len; id--;) {
		const struct placed_frame *frame = TABLE_AT(frames, struct placed_frame, id);

		if (!frame->samples || !frame->caller)
			continue;
		struct placed_frame *caller = TABLE_AT(frames, struct placed_frame, frame->caller);
		struct profile_call *call =
			TALLY_AT(&profile->calls, struct profile_call,
				 .caller = function_of(profile, caller),
				 .callee = function_of(profile, frame), .address = caller->address);

		call->weight += frame->weight;
		call->calls += frame->samples;
		caller->weight += frame->weight;
		caller->samples += frame->samples;
	}
}

struct nrm_error *gather_samples(struct profile *profile)
{
	g_autoptr(GArray) frames = TABLE_NEW(struct placed_frame);
	struct gathering gathering = { .profile = profile, .frames = frames };

	event_filter_init(&gathering.filter, profile->filter, profile->replay);
	struct nrm_error *error = replay_each(profile->replay, visit, &gathering);

	event_filter_clear(&gathering.filter);
	add_calls(profile, frames);
	return error;
}
