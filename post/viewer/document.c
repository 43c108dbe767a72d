/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Chooses what goes into the page, so that it stays small whatever the size of the trace. */
#include "post/io/numbers.h"
#include "post/viewer/addresses.h"
#include "post/viewer/call_log.h"
#include "post/viewer/crash.h"
#include "post/viewer/inspection.h"
#include "post/viewer/models.h"
#include "post/viewer/timeline.h"

/* With the scripts, a page then stays under 10 MB. */
#define MOST_BYTES 9500000
#define SMALLEST_SCALE 0.05
/* A trace this short is held whole. */
#define WHOLE_STEPS 300000

struct budget {
	guint nodes;
	guint cells;
	guint boxes;
	guint points;
	guint steps;
	size_t code_bytes;
};

static struct budget budget_for(const struct view *view, double scale)
{
	const uint64_t length = view->axis.to - view->axis.from;

	if (view->served)
		return (struct budget){
			.nodes = 200000, .cells = 600000, .boxes = 40000, .points = 60000
		};
	return (struct budget){
		.nodes = (guint)(80000 * scale),
		.cells = (guint)(250000 * scale),
		.boxes = (guint)(100000 * scale),
		.points = (guint)(100000 * scale),
		.steps = (guint)MIN((double)length,
				    (length <= WHOLE_STEPS ? WHOLE_STEPS : 50000) * scale),
		.code_bytes = (size_t)((view->traced ? 3e6 : 5e6) * scale),
	};
}

char *view_dump(json_t *value)
{
	char *text = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(9));

	if (!text)
		g_error("out of memory");
	json_decref(value);
	return text;
}

static json_t *threads_to_json(const struct view *view)
{
	json_t *threads = json_array();

	for (guint i = 0; i < view->threads->len; i++) {
		const struct nrm_task *task = view->threads->pdata[i];

		json_array_append_new(threads,
				      json_pack("{si si so so}", "pid", task->pid, "tid", task->tid,
						"process", json_text(task->process_name), "name",
						json_text(task->thread_name)));
	}
	return threads;
}

static json_t *tracks_to_json(const struct view *view)
{
	json_t *tracks = json_array();

	for (guint i = 0; i < view->tracks.items->len; i++) {
		const struct track *track = &TALLY_ITEMS(view->tracks, struct track)[i];

		json_array_append_new(
			tracks, json_pack("{si ss si}", "thread", track->thread, "state",
					  nrm_sample_state_name(track->state), "cpu", track->cpu));
	}
	return tracks;
}

/* A function's own weight counts for more, since that is what its code shows. */
static int most_wanted_first(const void *a, const void *b, void *catalog)
{
	const struct entry *left = catalog_entry(catalog, *(const uint32_t *)a);
	const struct entry *right = catalog_entry(catalog, *(const uint32_t *)b);
	const uint64_t first = left->own_weight + left->weight_below / 64;
	const uint64_t second = right->own_weight + right->weight_below / 64;

	return order_of(second, first);
}

static json_t *code_to_json(struct view *view, size_t most_bytes)
{
	g_autoptr(GArray) order = TABLE_NEW(uint32_t);
	json_t *all = json_object();
	size_t spent = 0;

	for (uint32_t id = ENTRY_FIRST_FUNCTION; id < view->code_uses->len; id++)
		if (view->code_uses->pdata[id])
			g_array_append_val(order, id);
	g_array_sort_with_data(order, most_wanted_first, &view->catalog);
	if (view->crash->has_fault)
		g_array_prepend_vals(order,
				     &(uint32_t){ catalog_function(
					     &view->catalog, view->crash->fault.site.function) },
				     1);
	for (guint i = 0; i < order->len && spent < most_bytes; i++) {
		const uint32_t id = g_array_index(order, uint32_t, i);
		g_autofree char *key = g_strdup_printf("%u", id);
		json_t *code = view_code(view, id, spent < most_bytes / 2);
		size_t size = json_dumpb(code, NULL, 0, JSON_COMPACT);

		if (size > most_bytes / 4) {
			json_decref(code);
			code = view_code(view, id, false);
			size = json_dumpb(code, NULL, 0, JSON_COMPACT);
		}
		catalog_entry(&view->catalog, id)->used = true;
		json_object_set_new(all, key, code);
		spent += size;
	}
	return all;
}

static bool is_sampled(const json_t *window)
{
	return json_integer_value(json_object_get(window, "grain")) > 1;
}

/* The whole axis, and where that has to be sampled, the instructions that are held one by one. */
static struct nrm_error *add_windows(struct view *view, const struct budget *budget,
				     json_t *document)
{
	json_t *calls = json_object_get(document, "calls"),
	       *maps = json_object_get(document, "addresses");
	/* They are the first ones, or those that lead to a crash. */
	const uint64_t crash =
		view->crash->signal.task ? view_place(view, &view->crash->signal) : 0;
	const uint64_t steps_end = MAX(view->axis.from + budget->steps, crash);
	const uint64_t steps_from = steps_end - budget->steps;
	const bool has_detail = budget->steps && budget->steps < view->axis.to - view->axis.from;
	json_t *window =
		call_log_chart(view->call_log, view->axis.from, view->axis.to, budget->boxes);

	json_array_append_new(calls, window);
	if (has_detail && is_sampled(window))
		json_array_insert_new(
			calls, 0,
			call_log_chart(view->call_log, steps_from, steps_end, budget->boxes));
	if (budget->steps) {
		NRM_TRY(view_steps(view, steps_from, steps_end, &window));
		json_object_set_new(document, "steps", window);
	}
	if (!view->addresses)
		return NULL;
	NRM_TRY(address_samples_map(view->addresses, view->axis.from, view->axis.to, budget->points,
				    &window));
	json_array_append_new(maps, window);
	if (has_detail && is_sampled(window)) {
		NRM_TRY(address_samples_map(view->addresses, steps_from, steps_end, budget->points,
					    &window));
		json_array_insert_new(maps, 0, window);
	}
	return NULL;
}

static struct nrm_error *make_document(struct view *view, const struct budget *budget, char **ret)
{
	struct catalog *catalog = &view->catalog;
	g_autofree char *file = g_path_get_basename(view->replay->path);
	json_auto_t *document =
		json_pack("{so so sb so sb sb sI sI so so s[] s[]}", "file", json_text(file),
			  "command", json_text(view->replay->info->command), "served", view->served,
			  "unit", json_text(view->unit), "traced", view->traced, "hasAddresses",
			  view->addresses != NULL, "from", json_count(view->axis.from), "to",
			  json_count(view->axis.to), "threads", threads_to_json(view), "tracks",
			  tracks_to_json(view), "calls", "addresses");

	if (view->served && view_can_inspect(view))
		json_object_update_new(
			document,
			json_pack("{sb sb}", "findsWriters", view->addresses != NULL, "hasValues",
				  !!(view->replay->info->capabilities & NRM_CAP_REGISTERS)));
	/* A server may name any function later. */
	for (uint32_t id = ENTRY_FIRST_FUNCTION; id < catalog->entries->len; id++)
		catalog_entry(catalog, id)->used =
			view->served && catalog_entry(catalog, id)->function;
	catalog_shrink(catalog, budget->nodes, budget->cells);
	catalog_tree_to_json(catalog, view->axis.slice_count, document);
	json_object_set_new(
		document, "sliceWidth",
		json_integer(json_count(view->axis.slice_width << catalog->weights.shift)));
	json_object_set_new(document, "code", code_to_json(view, budget->code_bytes));
	if (view->traced)
		NRM_TRY(add_windows(view, budget, document));
	timeline_to_json(view->timeline, document);
	summary_to_json(view, document);
	crash_to_json(view, document);
	models_to_json(view->models, document);
	catalog_names_to_json(catalog, document);
	*ret = view_dump(json_incref(document));
	return NULL;
}

/* The page writes each '<' as six characters. */
static size_t size_in_page(const char *json)
{
	size_t size = 0;

	for (; *json; json++)
		size += *json == '<' ? strlen("\\u003c") : 1;
	return size;
}

struct nrm_error *view_document(struct view *view, char **ret)
{
	double scale = 1;

	for (;;) {
		const struct budget budget = budget_for(view, scale);
		size_t size;

		NRM_TRY(make_document(view, &budget, ret));
		size = size_in_page(*ret);
		if (view->served || size <= MOST_BYTES || scale < SMALLEST_SCALE)
			return NULL;
		scale *= 0.9 * MOST_BYTES / (double)size;
		g_clear_pointer(ret, free);
	}
}
