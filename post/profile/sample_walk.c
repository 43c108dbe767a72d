// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/sample_walk.h"

#include "post/profile/gather.h"

struct walk {
	struct profile *profile;
	struct event_filter filter;
	GArray *frames;
	profile_event_fn *visit;
	void *context;
};

static void filter_event(void *argument, const struct nrm_event *event)
{
	struct walk *walk = argument;
	uint32_t node = 0;

	if (!event_filter_keeps(&walk->filter, event))
		return;
	if (event->kind == NRM_EVENT_SAMPLE)
		node = profile_place_frame(walk->profile, walk->frames, event->sample.frame)
			       ->placement.node;
	if (node || event->kind != NRM_EVENT_SAMPLE)
		walk->visit(walk->context, event, node);
}

struct nrm_error *profile_each_event(struct profile *profile, profile_event_fn *visit,
				     void *context)
{
	g_autoptr(GArray) frames = TABLE_NEW(struct placed_frame);
	struct walk walk = {
		.profile = profile, .frames = frames, .visit = visit, .context = context
	};

	NRM_TRY(replay_rewind(profile->replay));
	event_filter_init(&walk.filter, profile->filter, profile->replay);
	struct nrm_error *error = replay_each(profile->replay, filter_event, &walk);

	event_filter_clear(&walk.filter);
	return error;
}
