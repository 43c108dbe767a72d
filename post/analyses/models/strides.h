/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The commonest steps between the addresses of one instruction. Zeros have seen none. */
#ifndef POST_ANALYSES_MODELS_STRIDES_H
#define POST_ANALYSES_MODELS_STRIDES_H

#include <glib.h>

#include "post/io/json.h"

#define STRIDES_KEPT 3

struct strides {
	uint64_t last, seen;
	/* The commonest first. A count is exact while there are no more strides, else at most too
	 * low. */
	struct stride {
		int64_t step;
		uint64_t count;
	} kept[STRIDES_KEPT];
	uint64_t first;
};

void strides_count(struct strides *strides, int64_t step, uint64_t count);
/* Both are tables of struct strides by site. */
void strides_append(GArray *table, const GArray *later);
/* Sets "strides"; and "stride" with "stride_percent" if one holds for most steps. */
void strides_to_json(const struct strides *strides, json_t *object);

static inline void strides_add(struct strides *strides, uint64_t address)
{
	const int64_t step = (int64_t)(address - strides->last);

	strides->last = address;
	if (G_UNLIKELY(!strides->seen++))
		strides->first = address;
	else if (step == strides->kept[0].step)
		strides->kept[0].count++;
	else
		strides_count(strides, step, 1);
}

#endif
