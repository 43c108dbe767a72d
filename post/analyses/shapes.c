// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/shapes.h"

#include <string.h>

const char *const shape_names[SHAPE_COUNT] = {
	[SHAPE_I1] = "I1",     [SHAPE_D1] = "D1", [SHAPE_ITLB] = "ITLB",
	[SHAPE_DTLB] = "DTLB", [SHAPE_LL] = "LL",
};

/* The TLBs are of the last level, whose misses walk the page tables. */
static const char *const defaults[SHAPE_COUNT] = {
	[SHAPE_I1] = "32K,8,64",     [SHAPE_D1] = "32K,8,64", [SHAPE_ITLB] = "512,8,4K",
	[SHAPE_DTLB] = "1536,12,4K", [SHAPE_LL] = "8M,16,64",
};

static struct nrm_error *parse(enum shape_id id, const char *text, struct lru_shape *ret)
{
	g_autofree char *option = g_strconcat("-", shape_names[id], NULL);

	NRM_TRY(lru_shape_parse(option, text, shape_is_tlb(id), ret));
	if (shape_is_tlb(id) ? ret->line < SMALLEST_PAGE : ret->line > SMALLEST_PAGE)
		return nrm_error_new("%s %s has an impossible %s; give one of %d bytes or %s",
				     option, text, shape_is_tlb(id) ? "page" : "line",
				     SMALLEST_PAGE, shape_is_tlb(id) ? "more" : "less");
	return NULL;
}

static bool take_recorded(char **recorded, enum shape_id id, struct lru_shape *ret)
{
	const char *text = g_environ_getenv(recorded, shape_names[id]);
	struct nrm_error *error = text ? parse(id, text, ret) : NULL;
	const bool usable = text && !error;

	nrm_error_free(error);
	return usable;
}

struct nrm_error *shapes_choose(const struct replay *replay, const char *const typed[SHAPE_COUNT],
				struct shapes *ret)
{
	g_auto(GStrv) recorded =
		g_strsplit(nrm_trace_property(replay->trace, "caches") ?: "", " ", -1);

	for (enum shape_id id = 0; id < SHAPE_COUNT; id++) {
		if (!typed[id] && take_recorded(recorded, id, &ret->of[id])) {
			ret->origins[id] = "recording machine";
			continue;
		}
		NRM_TRY(parse(id, typed[id] ?: defaults[id], &ret->of[id]));
		ret->origins[id] = typed[id] ? "given" : "default";
	}
	return NULL;
}
