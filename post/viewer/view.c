/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/view.h"

#include "post/profile/profile.h"
#include "post/viewer/addresses.h"
#include "post/viewer/call_log.h"
#include "post/viewer/timeline.h"

#define MOST_SLICES 400
/* Narrower slices would show single samples rather than load. */
#define NARROWEST_TIME_SLICE 1000

uint64_t view_place(const struct view *view, const struct nrm_event *event)
{
	const uint64_t start = view->replay->info->start_time;
	const uint64_t at = view->traced ? event->position : event->time - MIN(event->time, start);

	return CLAMP(at, view->from, view->to);
}

uint32_t view_track(struct view *view, const struct nrm_task *task, uint32_t state, int32_t cpu)
{
	struct track *track =
		TALLY_AT(&view->tracks, struct track, .thread = view_thread(view, task),
			 .state = state, .cpu = cpu);

	track->uses++;
	return MIN(track - TALLY_ITEMS(view->tracks, struct track), (1 << CELL_TRACK_BITS) - 1);
}

void view_add_use(struct view *view, const struct nrm_function *function,
		  const struct code_use *use)
{
	const uint32_t entry = catalog_function(&view->catalog, function);

	if (entry >= view->code_uses->len)
		g_ptr_array_set_size(view->code_uses, (int)entry + 1);
	if (!view->code_uses->pdata[entry])
		view->code_uses->pdata[entry] = TABLE_NEW(struct code_use);
	g_array_append_val((GArray *)view->code_uses->pdata[entry], *use);
}

static bool is_partial(const struct view *view)
{
	return view->replay->settings.tid || view->replay->settings.skip;
}

void view_observe(struct view *view, const struct nrm_event *event)
{
	timeline_feed(view->timeline, event);
	if (!view->addresses)
		return;
	if (!is_partial(view))
		nrm_region_history_feed(view->regions, event);
	address_samples_feed(view->addresses, event);
}

/* Returns the instructions of the selected threads. */
static uint64_t list_threads(struct view *view)
{
	g_autoptr(GHashTable) by_id = g_hash_table_new(NULL, NULL);
	const int32_t only = view->replay->settings.tid;
	const struct nrm_task *task;
	uint64_t instructions = 0;

	for (uint32_t id = 1; (task = nrm_reader_task(view->replay->reader, id)); id++) {
		void *key =
			GSIZE_TO_POINTER((size_t)(uint32_t)task->pid << 32 | (uint32_t)task->tid);
		void *thread;

		if (only && task->tid != only)
			continue;
		if (!g_hash_table_lookup_extended(by_id, key, NULL, &thread)) {
			thread = GUINT_TO_POINTER(view->threads->len);
			g_hash_table_insert(by_id, key, thread);
			g_ptr_array_add(view->threads, (void *)task);
		} else if (*task->process_name) {
			view->threads->pdata[GPOINTER_TO_UINT(thread)] = (void *)task;
		}
		*TABLE_AT(view->thread_of_task, uint32_t, id) = GPOINTER_TO_UINT(thread);
		instructions += task->instructions;
	}
	return instructions;
}

/* Rounds up to two significant digits, so that the ends of a range read well. */
static uint64_t round_up(uint64_t value)
{
	uint64_t unit = 1;

	while (value / unit >= 100)
		unit *= 10;
	return (value + unit - 1) / unit * unit;
}

static struct nrm_error *set_axis(struct view *view, uint64_t instructions)
{
	const struct replay *replay = view->replay;
	uint64_t span;

	view->traced = instructions > 0;
	view->unit = view->traced ? "instructions" : sample_weight_unit(replay);
	if (view->traced) {
		if (replay->settings.skip >= instructions || !replay->settings.count)
			return nrm_error_new("-skip and -count leave none of the %" PRIu64
					     " instructions; select some",
					     instructions);
		view->from = replay->settings.skip;
		span = MIN(replay->settings.count, instructions - view->from);
	} else {
		span = CLAMP(trace_nanoseconds(replay->info), NARROWEST_TIME_SLICE, INT64_MAX);
	}
	view->to = view->from + span;
	view->slice_width = round_up((span - 1) / MOST_SLICES + 1);
	view->slice_count = (span - 1) / view->slice_width + 1;
	return NULL;
}

static void free_uses(void *uses)
{
	if (uses)
		g_array_unref(uses);
}

struct nrm_error *view_gather(struct replay *replay, bool served, struct view **ret)
{
	struct view *view = g_new(struct view, 1);

	*view = (struct view){
		.replay = replay,
		.served = served,
		.threads = g_ptr_array_new(),
		.thread_of_task = TABLE_NEW(uint32_t),
		.tracks = TALLY_NEW(struct track, uses),
		.code_uses = g_ptr_array_new_with_free_func(free_uses),
		.timeline = timeline_new(view),
		.regions = nrm_region_history_new(),
	};
	catalog_init(&view->catalog);
	cells_init(&view->code_weights);
	*ret = view;

	NRM_TRY(set_axis(view, list_threads(view)));
	if (view->traced && (replay->info->capabilities & NRM_CAP_DATA)) {
		view->addresses = address_samples_new(view);
		if (is_partial(view))
			NRM_TRY(region_history_read(view->regions, replay));
	}
	NRM_TRY(view->traced ? view_weigh_instructions(view) : view_weigh_samples(view));
	catalog_total(&view->catalog);
	cells_merge(&view->code_weights);
	return NULL;
}

void view_free(struct view *view)
{
	address_samples_free(view->addresses);
	nrm_region_history_free(view->regions);
	call_log_free(view->call_log);
	callstack_free(view->stacks);
	timeline_free(view->timeline);
	g_ptr_array_unref(view->code_uses);
	cells_clear(&view->code_weights);
	catalog_clear(&view->catalog);
	tally_clear(&view->tracks);
	g_array_unref(view->thread_of_task);
	g_ptr_array_unref(view->threads);
	g_free(view);
}
