// SPDX-License-Identifier: GPL-3.0-or-later
/* Files each sample under its call stack and its address. */
#include "post/profile/weigh.h"

/* A frame of the trace. A sample without a stack has frame 0. */
struct placed_frame {
	struct placement placement; /* Of its innermost inlined call, or else its own. */
	uint32_t caller; /* The frame that gave the owner's caller its address, or 0. */
	uint32_t owner; /* The nearest frame that is not charged: as a rule, itself. */
	uint32_t function; /* The owner's, as is the next. */
	uint64_t address; /* In its module. */
	uint64_t weight;
	uint64_t samples;
};

struct weighing {
	struct profile *profile;
	struct event_filter filter;
	GArray *frames;
	profile_event_fn *visit; /* Only for profile_each_event(). */
	void *context;
};

static struct placement place_inlined(struct profile *profile, struct placement holder,
				      const struct nrm_inlined *inlined)
{
	return inlined ? profile_place(profile, place_inlined(profile, holder, inlined->outer),
				       inlined->function)
		       : holder;
}

static struct placed_frame *frame_at(const struct weighing *weighing, uint32_t id)
{
	return TABLE_AT(weighing->frames, struct placed_frame, id);
}

static void place_one(struct weighing *weighing, uint32_t id)
{
	static const struct nrm_frame none;
	struct profile *profile = weighing->profile;
	struct replay *replay = profile->replay;
	const struct nrm_frame *frame = id ? nrm_trace_frame(replay->trace, id) : &none;
	const struct placed_frame caller =
		frame->caller ? *frame_at(weighing, frame->caller) : (struct placed_frame){ 0 };
	const struct nrm_function *function = replay_frame_function(replay, frame);
	const uint64_t address = nrm_frame_code_address(frame);
	const struct placement own = profile_place(profile, caller.placement, function);
	struct placed_frame *placed = frame_at(weighing, id);

	if (own.role == ROLE_CHARGED)
		*placed = (struct placed_frame){
			own, caller.caller, caller.owner, caller.function, caller.address, 0, 0
		};
	else
		*placed = (struct placed_frame){
			.placement = place_inlined(
				profile, own,
				nrm_replay_inlined_at(replay->core, frame->mapping, address)),
			.caller = caller.placement.node ? caller.owner : 0,
			.owner = id,
			.function = function->id,
			.address = replay_module_address(replay, frame->mapping, address),
		};
}

/* The result is valid until the next call. */
static struct placed_frame *place_frame(struct weighing *weighing, uint32_t id)
{
	if (frame_at(weighing, id)->placement.role)
		return frame_at(weighing, id);

	g_autoptr(GArray) unplaced = g_array_new(false, false, sizeof(uint32_t));
	uint32_t at = id;

	do {
		g_array_append_val(unplaced, at);
		at = at ? nrm_trace_frame(weighing->profile->replay->trace, at)->caller : 0;
	} while (at && !frame_at(weighing, at)->placement.role);
	for (unsigned int i = unplaced->len; i--;)
		place_one(weighing, g_array_index(unplaced, uint32_t, i));
	return frame_at(weighing, id);
}

/* A sample stands for the time up to it, which for a wait may be many slices. */
static void add_cells(const struct profile *profile, const struct nrm_event *event, uint32_t node,
		      uint32_t spot)
{
	const struct profile_axis *axis = profile->axis;
	const uint64_t start_time = profile->replay->info->start_time;
	uint64_t end = MIN(event->time - MIN(event->time, start_time), axis->to);
	struct profile_cell cell = { .task = event->task->id, .sample = event };

	cell.slice = profile_slice(axis, end);
	for (uint64_t left = event->sample.weight; left; left -= cell.weight, cell.slice--) {
		const uint64_t start = cell.slice * axis->slice_width;

		cell.weight = cell.slice && profile->unit == PROFILE_NANOSECONDS
				      ? MIN(left, end - start)
				      : left;
		end = start;
		if (!cell.weight)
			continue;
		cell.kind = PROFILE_CELL_STACK;
		cell.key = node;
		axis->add(axis->context, &cell);
		cell.kind = PROFILE_CELL_SPOT;
		cell.key = spot;
		axis->add(axis->context, &cell);
	}
}

static void add_sample(struct weighing *weighing, const struct nrm_event *event)
{
	struct profile *profile = weighing->profile;
	struct placed_frame *frame = place_frame(weighing, event->sample.frame);

	if (!frame->placement.node)
		return;

	struct profile_stack *stack =
		TALLY_AT(&profile->stacks, struct profile_stack, .task = event->task->id,
			 .node = frame->placement.node, .state = event->sample.state,
			 .cpu = event->sample.cpu, .address = frame->address);
	const uint32_t spot = TALLY_INDEX(&profile->spots, struct profile_spot,
					  .function = frame->function, .address = frame->address);

	stack->weight += event->sample.weight;
	stack->samples++;
	TALLY_ITEMS(profile->spots, struct profile_spot)[spot].weight += event->sample.weight;
	if (profile->axis)
		add_cells(profile, event, frame->placement.node, spot);
	frame = frame_at(weighing, frame->owner);
	frame->weight += event->sample.weight;
	frame->samples++;
	profile->samples_by_stack_end[MIN(event->sample.stack_end, NRM_STACK_MISSING)]++;
}

static void *weighing_new(void *context)
{
	struct weighing *weighing = g_new(struct weighing, 1);

	*weighing =
		(struct weighing){ .profile = context, .frames = TABLE_NEW(struct placed_frame) };
	event_filter_init(&weighing->filter, weighing->profile->filter, weighing->profile->replay);
	return weighing;
}

static void weighing_free(struct weighing *weighing)
{
	event_filter_clear(&weighing->filter);
	g_array_unref(weighing->frames);
	g_free(weighing);
}

static void weigh_batch(void *shard, const struct nrm_batch *batch)
{
	struct weighing *weighing = shard;
	const struct nrm_event *event = batch->event;

	if (!event)
		return;
	if (event->kind == NRM_EVENT_GAP && event->gap.reason == NRM_GAP_LOST_SAMPLES)
		weighing->profile->lost_samples += event->gap.count;
	if (event_filter_keeps(&weighing->filter, event) && event->kind == NRM_EVENT_SAMPLE)
		add_sample(weighing, event);
}

/* A caller has a lower id, so one pass downward carries each weight all the way out. */
static void add_calls(void *context, void *shard)
{
	struct profile *profile = context;
	struct weighing *weighing = shard;

	for (uint32_t id = weighing->frames->len; id--;) {
		const struct placed_frame *frame = frame_at(weighing, id);

		if (!frame->samples || !frame->caller)
			continue;

		struct placed_frame *caller = frame_at(weighing, frame->caller);
		struct profile_call *call =
			TALLY_AT(&profile->calls, struct profile_call, .caller = caller->function,
				 .callee = frame->function, .address = caller->address);

		call->weight += frame->weight;
		call->calls += frame->samples;
		caller->weight += frame->weight;
		caller->samples += frame->samples;
	}
	weighing_free(weighing);
}

void weigh_samples(struct profile *profile)
{
	replay_add(profile->replay, &(struct nrm_analysis){ .context = profile,
							    .flags = NRM_ANALYSIS_UNSHARDED,
							    .shard_new = weighing_new,
							    .batch = weigh_batch,
							    .merge = add_calls });
}

static void pass_on(void *argument, const struct nrm_batch *batch)
{
	struct weighing *weighing = argument;
	const struct nrm_event *event = batch->event;
	uint32_t node = 0;

	if (!event_filter_keeps(&weighing->filter, event))
		return;
	if (event->kind == NRM_EVENT_SAMPLE)
		node = place_frame(weighing, event->sample.frame)->placement.node;
	if (node || event->kind != NRM_EVENT_SAMPLE)
		weighing->visit(weighing->context, event, node);
}

struct nrm_error *profile_each_event(struct profile *profile, profile_event_fn *visit,
				     void *context)
{
	NRM_TRY(replay_rewind(profile->replay));

	struct weighing *weighing = weighing_new(profile);

	weighing->visit = visit;
	weighing->context = context;

	struct nrm_error *error = replay_each(profile->replay, pass_on, weighing);

	weighing_free(weighing);
	return error;
}
