/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Files each sample under its call stack and its address, over the slices that it stands for. */
#include "post/viewer/view.h"

#define MOST_CPUS (1 << 20)

struct known_frame {
	uint32_t nodes[2]; /* In the catalog, under a whole stack and a cut one. */
	bool is_sampled;
	bool is_called;
};

struct weighing {
	struct view *view;
	GArray *frames;
	GArray *chain; /* Of frame ids. */
	bool weights_are_times;
};

static struct known_frame *known(struct weighing *weighing, uint32_t frame)
{
	return TABLE_AT(weighing->frames, struct known_frame, frame);
}

static void note_call(struct weighing *weighing, const struct nrm_frame *frame, uint32_t callee)
{
	struct replay *replay = weighing->view->replay;
	const struct nrm_frame *caller = nrm_reader_frame(replay->reader, frame->caller);

	if (!caller || !(caller->flags & NRM_FRAME_RETURN) || known(weighing, frame->id)->is_called)
		return;
	known(weighing, frame->id)->is_called = true;
	view_add_use(weighing->view, replay_frame_function(replay, caller),
		     &(struct code_use){
			     .module_address = replay_module_address(
				     replay, caller->mapping, nrm_frame_code_address(caller)),
			     .callee = callee,
		     });
}

static uint32_t node_of(struct weighing *weighing, uint32_t leaf, bool cut)
{
	struct catalog *catalog = &weighing->view->catalog;
	struct replay *replay = weighing->view->replay;
	uint32_t id = leaf, node;

	g_array_set_size(weighing->chain, 0);
	for (; id && !known(weighing, id)->nodes[cut];
	     id = nrm_reader_frame(replay->reader, id)->caller)
		g_array_append_val(weighing->chain, id);
	if (id)
		node = known(weighing, id)->nodes[cut];
	else
		node = cut ? tree_child(&catalog->tree, 0, ENTRY_CUT_STACK) : 0;
	for (guint i = weighing->chain->len; i--;) {
		const struct nrm_frame *frame = nrm_reader_frame(
			replay->reader, g_array_index(weighing->chain, uint32_t, i));
		const uint32_t entry =
			catalog_function(catalog, replay_frame_function(replay, frame));

		node = tree_child(&catalog->tree, node, entry);
		known(weighing, frame->id)->nodes[cut] = node;
		note_call(weighing, frame, entry);
	}
	return node;
}

static void note_sampled(struct weighing *weighing, const struct nrm_frame *frame)
{
	struct replay *replay = weighing->view->replay;
	const uint64_t address = nrm_frame_code_address(frame);

	if (known(weighing, frame->id)->is_sampled)
		return;
	known(weighing, frame->id)->is_sampled = true;
	view_add_use(
		weighing->view, replay_frame_function(replay, frame),
		&(struct code_use){
			.module_address = replay_module_address(replay, frame->mapping, address),
			.own_key = frame->id,
		});
}

static void add_sample(struct weighing *weighing, const struct nrm_event *event)
{
	struct view *view = weighing->view;
	const struct nrm_frame *frame =
		nrm_reader_frame(view->replay->reader, MIN(event->sample.frame, UINT32_MAX));
	const uint32_t track =
		view_track(view, event->task, MIN(event->sample.state, UINT8_MAX),
			   event->sample.cpu < MOST_CPUS ? (int32_t)event->sample.cpu : -1);
	const uint32_t node =
		frame ? node_of(weighing, frame->id, event->sample.stack_end != NRM_STACK_WHOLE)
		      : tree_child(&view->catalog.tree, 0, ENTRY_NO_STACK);
	uint64_t end = view_place(view, event), left = event->sample.weight;

	if (frame)
		note_sampled(weighing, frame);
	/* A sample stands for the time up to it, which for a wait may be many slices. */
	for (uint32_t slice = view_slice(view, end); left; slice--) {
		const uint64_t start = slice * view->slice_width;
		const uint64_t part =
			slice && weighing->weights_are_times ? MIN(left, end - start) : left;

		if (part)
			cells_add(&view->catalog.weights, node, slice, track, part);
		if (part && frame)
			cells_add(&view->code_weights, frame->id, slice, track, part);
		left -= part;
		end = start;
	}
}

static void on_event(void *context, const struct nrm_event *event)
{
	struct weighing *weighing = context;

	view_observe(weighing->view, event);
	if (event->kind == NRM_EVENT_SAMPLE && event->sample.state != NRM_SAMPLE_IDLE)
		add_sample(weighing, event);
}

struct nrm_error *view_weigh_samples(struct view *view)
{
	g_autoptr(GArray) frames = TABLE_NEW(struct known_frame);
	g_autoptr(GArray) chain = TABLE_NEW(uint32_t);
	struct weighing weighing = { view, frames, chain, !strcmp(view->unit, "nanoseconds") };

	return replay_each(view->replay, on_event, &weighing);
}
