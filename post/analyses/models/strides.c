// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/models/strides.h"

#include "post/io/numbers.h"

/* A rarer stride is not worth naming, and may be a mere last comer. */
#define LEAST_PERCENT 1

void strides_count(struct strides *strides, int64_t step, uint64_t count)
{
	struct stride *kept = strides->kept, found;
	int at = 0;

	while (at < STRIDES_KEPT - 1 && kept[at].step != step)
		at++;
	found = (struct stride){ step, count + (kept[at].step == step ? kept[at].count : 0) };
	for (; at && kept[at - 1].count < found.count; at--)
		kept[at] = kept[at - 1];
	kept[at] = found;
}

void strides_append(GArray *table, const GArray *later)
{
	if (table->len < later->len)
		g_array_set_size(table, later->len);
	for (guint site = 0; site < later->len; site++) {
		const struct strides *more = &g_array_index(later, struct strides, site);
		struct strides *strides = &g_array_index(table, struct strides, site);

		if (!more->seen)
			continue;
		strides_add(strides, more->first);
		for (int i = 0; i < STRIDES_KEPT && more->kept[i].count; i++)
			strides_count(strides, more->kept[i].step, more->kept[i].count);
		strides->seen += more->seen - 1;
		strides->last = more->last;
	}
}

void strides_to_json(const struct strides *strides, json_t *object)
{
	const uint64_t steps = MAX(strides->seen, 1) - 1;
	const struct stride *kept = strides->kept;
	json_t *list = json_array();

	for (int i = 0; i < STRIDES_KEPT && percent_of(kept[i].count, steps) >= LEAST_PERCENT; i++)
		json_array_append_new(list, json_pack("{sI sI}", "stride", (json_int_t)kept[i].step,
						      "count", json_count(kept[i].count)));
	json_object_set_new(object, "strides", list);
	if (kept->count > 1 && kept->count * 2 > steps)
		json_object_update_new(object,
				       json_pack("{sI sf}", "stride", (json_int_t)kept->step,
						 "stride_percent", percent_of(kept->count, steps)));
}
