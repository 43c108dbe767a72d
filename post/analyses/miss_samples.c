// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/miss_samples.h"

#include "post/analyses/costs.h"
#include "post/io/numbers.h"

#define MOST_KEPT 32768
/* An estimate from fewer samples says nothing. */
#define LEAST_SAMPLES 8

static const struct cost_layout layout = {
	.count = 2,
	.columns = { { "d1_misses", "D1", NULL }, { "ll_misses", "LL", NULL } },
};

struct row {
	uint32_t object;
	uint64_t samples[2];
};

struct miss_samples miss_samples_new(void)
{
	return (struct miss_samples){ .kept = TABLE_NEW(struct data_use), .thinning = 1 };
}

void miss_samples_clear(struct miss_samples *samples)
{
	g_array_unref(samples->kept);
}

static struct data_use *sample_at(const struct miss_samples *samples, guint index)
{
	return &g_array_index(samples->kept, struct data_use, index);
}

static void halve(struct miss_samples *samples)
{
	guint kept = 0;

	for (guint i = 0; i < samples->kept->len; i++)
		if (miss_samples_draw(samples, 2))
			*sample_at(samples, kept++) = *sample_at(samples, i);
	g_array_set_size(samples->kept, kept);
	samples->thinning *= 2;
}

void miss_samples_keep(struct miss_samples *samples, const struct data_use *miss)
{
	g_array_append_vals(samples->kept, miss, 1);
	if (samples->kept->len > MOST_KEPT)
		halve(samples);
}

void miss_samples_append(struct miss_samples *samples, struct miss_samples *later)
{
	later->random += samples->random;
	while (samples->thinning != later->thinning)
		halve(samples->thinning < later->thinning ? samples : later);
	g_array_append_vals(samples->kept, later->kept->data, later->kept->len);
	samples->offered += later->offered;
	if (samples->kept->len > MOST_KEPT)
		halve(samples);
}

static uint64_t estimate(const struct miss_samples *samples, uint64_t count)
{
	return count ? (uint64_t)((double)count * (double)samples->offered / samples->kept->len +
				  0.5)
		     : 0;
}

static int most_misses_first(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return order_of(b->samples[0], a->samples[0]) ?: order_of(b->samples[1], a->samples[1]);
}

struct nrm_error *miss_samples_to_json(struct miss_samples samples[2], struct objects *objects,
				       uint64_t top, json_t *results)
{
	g_autoptr(GPtrArray) uses = g_ptr_array_new();
	g_autoptr(GArray) rows = TABLE_NEW(struct row);
	json_t *list;

	for (int level = 0; level < 2; level++)
		for (guint i = 0; i < samples[level].kept->len; i++)
			g_ptr_array_add(uses, sample_at(&samples[level], i));
	NRM_TRY(objects_find(objects, uses));
	for (int level = 0; level < 2; level++) {
		for (guint i = 0; i < samples[level].kept->len; i++) {
			const uint32_t object = sample_at(&samples[level], i)->object;
			struct row *row = TABLE_AT(rows, struct row, object);

			row->object = object;
			row->samples[level]++;
		}
	}
	g_array_sort(rows, most_misses_first);
	list = json_array();
	for (guint i = 0; i < MIN(top, rows->len) && g_array_index(rows, struct row, i).object;
	     i++) {
		const struct row *row = &g_array_index(rows, struct row, i);
		json_t *object;

		if (samples[0].thinning > 1 && row->samples[0] < LEAST_SAMPLES)
			break;
		object = objects_to_json(objects, row->object);
		for (int level = 0; level < 2; level++)
			result_set_count(object, layout.columns[level].key,
					 estimate(&samples[level], row->samples[level]));
		json_array_append_new(list, object);
	}
	json_object_update_new(results,
			       json_pack("{so sb}", "objects", list, "objects_sampled",
					 samples[0].thinning > 1 || samples[1].thinning > 1));
	return NULL;
}

json_t *miss_samples_object_of(const struct miss_samples *samples, struct objects *objects,
			       const struct nrm_site *site)
{
	g_autoptr(GArray) counts = TABLE_NEW(uint32_t);
	uint32_t commonest = 0, most = 0;

	for (guint i = 0; i < samples->kept->len; i++) {
		const struct data_use *use = sample_at(samples, i);

		if (use->site == site->id && ++*TABLE_AT(counts, uint32_t, use->object) > most) {
			commonest = use->object;
			most++;
		}
	}
	return most ? objects_to_json(objects, commonest) : json_null();
}

void miss_samples_print(const json_t *results, struct output *out)
{
	costs_print_table(&layout, results, "objects",
			  json_is_true(json_object_get(results, "objects_sampled"))
				  ? "Data object, estimated from a sample of the misses"
				  : "Data object",
			  object_print, out);
}
