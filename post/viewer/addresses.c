/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/addresses.h"

#include <math.h>

#include "post/io/numbers.h"

#define SERVED_SAMPLES 4000000
#define PAGE_SAMPLES 300000
#define LONGEST_REREAD 10000000
#define MAP_ROWS 600
#define FEWEST_BAND_ROWS 24
#define MOST_BANDS 20
#define LINE_SHIFT 6
#define FINEST_SHIFT 3
/* Outside any known mapping, addresses that agree above these bits form one band. */
#define UNKNOWN_BAND_BITS 32
#define KERNEL_BAND_BITS 40

/* The part of the map that one mapping gets. */
struct band {
	const char *name; /* Equal names are one pointer. */
	uint64_t anchor; /* An address that stays the same while the mapping grows. */
	int64_t pid;
	uint32_t thread; /* One of that process. */
};

struct point {
	uint64_t position;
	uint64_t address;
	uint32_t band;
	uint32_t thread_and_write;
};

struct address_samples {
	struct view *view;
	uint64_t grain;
	uint64_t next; /* The instruction to look at. */
	GArray *points;
	struct tally bands;
};

static struct address_samples *samples_new(struct view *view, uint64_t from, uint64_t to,
					   uint64_t most)
{
	struct address_samples *samples = g_new(struct address_samples, 1);

	*samples = (struct address_samples){
		.view = view,
		.grain = (to - from - 1) / most + 1,
		.next = from,
		.points = TABLE_NEW(struct point),
		.bands = TALLY_NEW(struct band, thread),
	};
	return samples;
}

struct address_samples *address_samples_new(struct view *view)
{
	return samples_new(view, view->axis.from, view->axis.to,
			   view->served ? SERVED_SAMPLES : PAGE_SAMPLES);
}

void address_samples_free(struct address_samples *samples)
{
	if (!samples)
		return;
	tally_clear(&samples->bands);
	g_array_unref(samples->points);
	g_free(samples);
}

/* An even stride would keep step with loops, and so miss most of their instructions. */
static uint64_t scatter(uint64_t position)
{
	position = (position ^ position >> 31) * 0x9e3779b97f4a7c15ULL;
	position = (position ^ position >> 29) * 0xbf58476d1ce4e5b9ULL;
	return position >> 20;
}

static uint32_t band_of(struct address_samples *samples, const struct nrm_event *event,
			uint64_t address)
{
	struct view *view = samples->view;
	const struct nrm_region *region = nrm_regions_find(
		nrm_region_history_at(view->regions, event->task, event->time), address);
	struct band key = { .pid = event->task->pid };
	struct band *band;

	if (region) {
		key.name = region->name ? region->name : "[anonymous]";
		key.anchor = region->name ? region->origin : region->end;
	} else if (address > INT64_MAX) {
		key.name = "[kernel]";
		key.anchor = address >> KERNEL_BAND_BITS << KERNEL_BAND_BITS;
	} else {
		key.name = "[unknown]";
		key.anchor = address >> UNKNOWN_BAND_BITS << UNKNOWN_BAND_BITS;
	}
	band = tally_at(&samples->bands, &key);
	band->thread = view_thread(view, event->task);
	return band - TALLY_ITEMS(samples->bands, struct band);
}

static void take_sample(struct address_samples *samples, const struct nrm_event *event,
			const struct nrm_executed_block *block, uint32_t index)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	const unsigned int count = nrm_executed_accesses(block, index, accesses);

	for (unsigned int i = 0; i < count; i++) {
		const struct point point = {
			samples->next,
			accesses[i].address,
			band_of(samples, event, accesses[i].address),
			2 * view_thread(samples->view, event->task) + accesses[i].write,
		};

		g_array_append_val(samples->points, point);
	}
	samples->next += 1 + scatter(samples->next) % (2 * samples->grain - 1);
}

void address_samples_feed(struct address_samples *samples, const struct nrm_batch *batch)
{
	uint64_t position = batch->position;

	if (samples->next >= position + batch->instructions)
		return;
	samples->next = MAX(samples->next, position);
	for (size_t i = 0; i < batch->block_count; i++) {
		const struct nrm_executed_block *block = &batch->blocks[i];

		while (samples->next < position + block->code->insn_count)
			take_sample(samples, batch->event, block, samples->next - position);
		position += block->code->insn_count;
	}
}

/* A band as one map shows it. */
struct shown_band {
	const struct band *band;
	GArray *addresses; /* Those of its points, sorted; then those of its rows. */
	unsigned int shift;
	uint32_t first_row;
	bool hidden;
};

static int busiest_first(const void *a, const void *b)
{
	const struct shown_band *left = *(void *const *)a, *right = *(void *const *)b;

	return (int)right->addresses->len - (int)left->addresses->len;
}

static int lowest_first(const void *a, const void *b)
{
	const struct band *left = (*(struct shown_band *const *)a)->band;
	const struct band *right = (*(struct shown_band *const *)b)->band;

	if (left->pid != right->pid)
		return left->pid < right->pid ? 1 : -1;
	return order_of(left->anchor, right->anchor);
}

/* Rounds sorted addresses down to a multiple of 2 to a power, and counts the distinct ones. */
static guint count_rows(GArray *addresses, unsigned int shift, bool keep)
{
	uint64_t *all = (uint64_t *)addresses->data, last = 0;
	guint rows = 0;

	for (guint i = 0; i < addresses->len; i++) {
		if (rows && all[i] >> shift == last)
			continue;
		last = all[i] >> shift;
		if (keep)
			all[rows] = last << shift;
		rows++;
	}
	if (keep)
		g_array_set_size(addresses, rows);
	return rows;
}

/* A band that touches more memory gets more rows, but less than in proportion. */
static json_t *lay_out(GPtrArray *shown)
{
	json_t *bands = json_array();
	uint32_t first_row = 0;
	double demand = 0;

	for (guint i = 0; i < shown->len; i++) {
		const struct shown_band *band = shown->pdata[i];

		g_array_sort(band->addresses, compare_uint64);
		demand += sqrt(count_rows(band->addresses, LINE_SHIFT, false));
	}
	for (guint i = 0; i < shown->len; i++) {
		struct shown_band *band = shown->pdata[i];
		const double share = sqrt(count_rows(band->addresses, LINE_SHIFT, false)) / demand;
		json_t *rows = json_array();

		band->shift = FINEST_SHIFT;
		while (count_rows(band->addresses, band->shift, false) >
		       MAX(share * MAP_ROWS, FEWEST_BAND_ROWS))
			band->shift++;
		band->first_row = first_row;
		first_row += count_rows(band->addresses, band->shift, true);
		for (guint row = 0; row < band->addresses->len; row++)
			json_array_append_new(
				rows, json_sprintf("%" PRIx64,
						   g_array_index(band->addresses, uint64_t, row)));
		json_array_append_new(
			bands, json_pack("{so si sI so}", "name", json_text(band->band->name),
					 "thread", band->band->thread, "rowBytes",
					 json_count(1ULL << band->shift), "rows", rows));
	}
	return bands;
}

static json_t *points_to_json(const GArray *points, const struct shown_band *by_id,
			      uint64_t position)
{
	json_t *list = json_array();

	for (guint i = 0; i < points->len; i++) {
		const struct point *point = &g_array_index(points, struct point, i);
		const struct shown_band *band = &by_id[point->band];
		const uint64_t start = point->address >> band->shift << band->shift;
		guint row;

		if (band->hidden ||
		    !g_array_binary_search(band->addresses, &start, compare_uint64, &row))
			continue;
		json_append_triple(list, point->position - position, band->first_row + row,
				   point->thread_and_write);
		position = point->position;
	}
	return list;
}

/* Copies the points of a range, thinned to about `most`. Returns by what factor. */
static uint64_t choose_points(const struct address_samples *samples, uint64_t from, uint64_t to,
			      guint most, GArray *chosen)
{
	const struct point *first = (const struct point *)samples->points->data;
	const struct point *const all_end = first + samples->points->len, *end;
	uint64_t factor;

	while (first < all_end && first->position < from)
		first++;
	for (end = first; end < all_end && end->position < to;)
		end++;
	factor = (uint64_t)(end - first) / (most + 1) + 1;
	for (; first < end; first++)
		if (scatter(~first->position) % factor == 0)
			g_array_append_val(chosen, *first);
	return factor;
}

static json_t *map_to_json(const struct address_samples *samples, uint64_t from, uint64_t to,
			   guint most)
{
	g_autoptr(GArray) points = TABLE_NEW(struct point);
	g_autoptr(GPtrArray) shown = g_ptr_array_new();
	g_autofree struct shown_band *by_id =
		g_new0(struct shown_band, samples->bands.items->len + 1);
	const uint64_t factor = choose_points(samples, from, to, most, points);
	guint hidden = 0;
	json_t *bands, *map;

	for (guint i = 0; i < points->len; i++) {
		const struct point *point = &g_array_index(points, struct point, i);
		struct shown_band *band = &by_id[point->band];

		if (!band->band) {
			band->band = &TALLY_ITEMS(samples->bands, struct band)[point->band];
			band->addresses = TABLE_NEW(uint64_t);
			g_ptr_array_add(shown, band);
		}
		g_array_append_val(band->addresses, point->address);
	}
	g_ptr_array_sort(shown, busiest_first);
	for (; shown->len > MOST_BANDS; hidden++)
		((struct shown_band *)g_ptr_array_steal_index(shown, shown->len - 1))->hidden =
			true;
	g_ptr_array_sort(shown, lowest_first);
	bands = lay_out(shown);
	map = json_pack("{sI sI sI so so si}", "from", json_count(from), "to", json_count(to),
			"grain", json_count(samples->grain * factor), "bands", bands, "points",
			points_to_json(points, by_id, from), "hiddenBands", hidden);
	for (guint i = 0; i < samples->bands.items->len; i++)
		if (by_id[i].band)
			g_array_unref(by_id[i].addresses);
	return map;
}

static void feed_samples(void *samples, const struct nrm_batch *batch)
{
	address_samples_feed(samples, batch);
}

struct nrm_error *address_samples_map(const struct address_samples *samples, uint64_t from,
				      uint64_t to, guint most_points, json_t **ret)
{
	struct view *view = samples->view;
	struct address_samples *closer = NULL;
	struct nrm_error *error = NULL;

	if (samples->grain > 1 && to - from <= LONGEST_REREAD) {
		NRM_TRY(replay_select(view->replay, view->replay->settings.tid, from, to - from));
		samples = closer = samples_new(view, from, to, PAGE_SAMPLES);
		error = replay_each(view->replay, feed_samples, closer);
	}
	if (!error)
		*ret = map_to_json(samples, from, to, most_points);
	address_samples_free(closer);
	return error;
}
