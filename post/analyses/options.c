// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/options.h"

static struct study_request typed;

const struct option_spec model_options[] = {
	{ "cache", NULL, "add the misses in caches and TLBs", OPTION_FLAG,
	  &typed.wanted[ANALYSIS_CACHE], NULL },
	{ "predict", NULL, "add the mispredicted branches", OPTION_FLAG,
	  &typed.wanted[ANALYSIS_PREDICT], NULL },
	{ "reuse", NULL, "add the reuse distances", OPTION_FLAG, &typed.wanted[ANALYSIS_REUSE],
	  NULL },
	{ "sharing", NULL, "add the cache lines that move between threads", OPTION_FLAG,
	  &typed.wanted[ANALYSIS_SHARING], NULL },
	{ "I1", "SIZE,WAYS,LINE", "the instruction cache (the recording machine's)", OPTION_TEXT,
	  &typed.shapes[SHAPE_I1], NULL },
	{ "D1", "SIZE,WAYS,LINE", "the data cache (the same)", OPTION_TEXT, &typed.shapes[SHAPE_D1],
	  NULL },
	{ "LL", "SIZE,WAYS,LINE", "the last-level cache (the same)", OPTION_TEXT,
	  &typed.shapes[SHAPE_LL], NULL },
	{ "ITLB", "ENTRIES,WAYS,PAGE", "the instruction TLB (512,8,4K)", OPTION_TEXT,
	  &typed.shapes[SHAPE_ITLB], NULL },
	{ "DTLB", "ENTRIES,WAYS,PAGE", "the data TLB (1536,12,4K)", OPTION_TEXT,
	  &typed.shapes[SHAPE_DTLB], NULL },
	{ 0 },
};

bool models_were_asked_for(void)
{
	bool any = false;

	for (enum analysis_id id = 0; id < ANALYSIS_COUNT; id++)
		any |= typed.wanted[id];
	return any;
}

static bool uses_shape(const struct study_request *request, enum shape_id id)
{
	return request->explain || request->wanted[ANALYSIS_CACHE] ||
	       (request->wanted[ANALYSIS_REUSE] && (id == SHAPE_D1 || id == SHAPE_LL)) ||
	       (request->wanted[ANALYSIS_SHARING] && id == SHAPE_D1);
}

struct nrm_error *study_start_as_typed(struct replay *replay, struct study_request request,
				       struct study **ret)
{
	bool any = request.explain;

	for (enum analysis_id id = 0; id < ANALYSIS_COUNT; id++) {
		request.wanted[id] |= typed.wanted[id];
		any |= request.wanted[id];
	}
	for (enum shape_id id = 0; id < SHAPE_COUNT; id++) {
		request.shapes[id] = typed.shapes[id];
		if (typed.shapes[id] && !uses_shape(&request, id))
			return nrm_error_new(
				"-%s shapes a model that was not asked for; add -cache",
				shape_names[id]);
	}
	*ret = NULL;
	return any ? study_start(replay, &request, ret) : NULL;
}
