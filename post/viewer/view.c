/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/view.h"

#include "post/viewer/addresses.h"
#include "post/viewer/call_log.h"
#include "post/viewer/crash.h"
#include "post/viewer/inspection.h"
#include "post/viewer/models.h"
#include "post/viewer/timeline.h"

#define MOST_SLICES 400
/* Narrower slices would show single samples rather than load. */
#define NARROWEST_TIME_SLICE 1000

uint64_t view_place(const struct view *view, const struct nrm_event *event)
{
	const uint64_t start = view->replay->info->start_time;
	const uint64_t at = view->traced ? event->position : event->time - MIN(event->time, start);

	return CLAMP(at, view->axis.from, view->axis.to);
}

static bool is_partial(const struct view *view)
{
	return view->replay->settings.tid || view->replay->settings.skip;
}

static void *same_view(void *view)
{
	return view;
}

static void observe(void *shard, const struct nrm_batch *batch)
{
	struct view *view = shard;

	if (batch->block_count && view->addresses)
		address_samples_feed(view->addresses, batch);
	if (batch->block_count || !batch->event)
		return;
	crash_feed(view, batch->event);
	timeline_feed(view->timeline, batch->event);
	if (view->addresses && !is_partial(view))
		nrm_region_history_feed(view->regions, batch->event);
}

static void keep_view(G_GNUC_UNUSED void *view, G_GNUC_UNUSED void *shard)
{
}

/* Returns the instructions of the selected threads. */
static uint64_t list_threads(struct view *view)
{
	g_autoptr(GHashTable) by_id = g_hash_table_new(NULL, NULL);
	const int32_t only = view->replay->settings.tid;
	const struct nrm_task *task;
	uint64_t instructions = 0;

	for (uint32_t id = 1; (task = nrm_trace_task(view->replay->trace, id)); id++) {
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

static void set_axis(struct view *view, uint64_t instructions)
{
	const struct replay *replay = view->replay;
	uint64_t span;

	view->traced = instructions > 0;
	view->axis.is_time = !view->traced;
	view->unit = view->traced ? "instructions" : sample_weight_unit(replay);
	if (view->traced) {
		view->axis.from = replay->settings.skip;
		span = MIN(replay->settings.count, instructions - view->axis.from);
	} else {
		span = CLAMP(trace_nanoseconds(replay->info), NARROWEST_TIME_SLICE, INT64_MAX);
	}
	view->axis.to = view->axis.from + span;
	view->axis.slice_width = round_up((span - 1) / MOST_SLICES + 1);
	view->axis.slice_count = (span - 1) / view->axis.slice_width + 1;
}

static void free_uses(void *uses)
{
	if (uses)
		g_array_unref(uses);
}

struct nrm_error *view_prepare(struct replay *replay, bool served, struct view **ret)
{
	static const struct profile_filter everything;
	const struct nrm_selection selection = replay_selection(replay);
	struct view *view = g_new(struct view, 1);

	*view = (struct view){
		.replay = replay,
		.served = served,
		.axis = { .add = view_add_cell, .context = view },
		.catalog_nodes = TABLE_NEW(uint32_t),
		.threads = g_ptr_array_new(),
		.thread_of_task = TABLE_NEW(uint32_t),
		.tracks = TALLY_NEW(struct track, unused),
		.code_uses = g_ptr_array_new_with_free_func(free_uses),
		.timeline = timeline_new(view),
		.crash = crash_new(),
		.regions = nrm_region_history_new(replay->core),
	};
	catalog_init(&view->catalog);
	cells_init(&view->code_weights);
	*ret = view;

	set_axis(view, list_threads(view));
	if (view->traced && (replay->info->capabilities & NRM_CAP_DATA)) {
		view->addresses = address_samples_new(view);
		if (is_partial(view))
			NRM_TRY(nrm_region_history_read(view->regions, &selection));
	}
	NRM_TRY(models_prepare(view));
	if (view->traced)
		view->call_log = call_log_prepare(view);
	replay_add(replay, &(struct nrm_analysis){ .context = view,
						   .flags = NRM_ANALYSIS_UNSHARDED,
						   .shard_new = same_view,
						   .batch = observe,
						   .merge = keep_view });
	return profile_prepare(replay, &everything,
			       PROFILE_BY_TASK | PROFILE_BY_ADDRESS | PROFILE_INLINED, &view->axis,
			       &view->profile);
}

struct nrm_error *view_finish(struct view *view)
{
	NRM_TRY(crash_finish(view));
	view_list_uses(view);
	g_clear_pointer(&view->profile, profile_free);
	catalog_total(&view->catalog);
	cells_merge(&view->code_weights);
	return view->models ? models_finish(view->models) : NULL;
}

void view_free(struct view *view)
{
	address_samples_free(view->addresses);
	nrm_region_history_free(view->regions);
	nrm_inspector_free(view->inspector);
	models_free(view->models);
	crash_free(view->crash);
	call_log_free(view->call_log);
	profile_free(view->profile);
	g_array_unref(view->catalog_nodes);
	timeline_free(view->timeline);
	g_ptr_array_unref(view->code_uses);
	cells_clear(&view->code_weights);
	catalog_clear(&view->catalog);
	tally_clear(&view->tracks);
	g_array_unref(view->thread_of_task);
	g_ptr_array_unref(view->threads);
	g_free(view);
}
