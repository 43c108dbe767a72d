// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/analysis.h"

#include "post/analyses/explain.h"
#include "post/analyses/objects.h"

static const struct analysis_type *const types[ANALYSIS_COUNT] = {
	[ANALYSIS_CACHE] = &cache_analysis, [ANALYSIS_PREDICT] = &predict_analysis,
	[ANALYSIS_REUSE] = &reuse_analysis, [ANALYSIS_SHARING] = &sharing_analysis,
	[ANALYSIS_CALLS] = &calls_analysis,
};

struct extent {
	uint64_t instructions, gaps;
};

static void *extent_new(G_GNUC_UNUSED void *study)
{
	return g_new0(struct extent, 1);
}

static void extent_batch(void *shard, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct extent *extent = shard;

	if (batch->warming)
		return;
	extent->instructions += batch->instructions;
	extent->gaps += event && event->kind == NRM_EVENT_GAP && event->gap.reason != NRM_GAP_OFF &&
			event->gap.reason != NRM_GAP_SKIPPED &&
			event->gap.reason != NRM_GAP_OVERWRITTEN;
}

static void extent_merge(void *context, void *shard)
{
	g_autofree struct extent *extent = shard;
	struct study *study = context;

	study->instructions += extent->instructions;
	study->gaps += extent->gaps;
}

static bool runs(const struct study_request *request, enum analysis_id id)
{
	return request->wanted[id] || (request->explain && explain_needs(id));
}

struct nrm_error *study_start(struct replay *replay, const struct study_request *request,
			      struct study **ret)
{
	g_autoptr(study_t) study = g_new0(struct study, 1);

	study->replay = replay;
	study->request = *request;
	NRM_TRY(shapes_choose(replay, request->shapes, &study->shapes));
	for (enum analysis_id id = 0; id < ANALYSIS_COUNT; id++) {
		if (!runs(request, id))
			continue;
		NRM_TRY(replay_require(replay, types[id]->needs,
				       request->wanted[id] ? types[id]->name : "explain"));
		if (types[id]->names_data && !study->objects)
			study->objects = objects_new(replay);
		study->analyses[id] = types[id]->start(study);
	}
	replay_add(study->replay, &(struct nrm_analysis){ .context = study,
							  .shard_new = extent_new,
							  .batch = extent_batch,
							  .merge = extent_merge });
	*ret = g_steal_pointer(&study);
	return NULL;
}

struct nrm_error *study_describe(struct study *study, json_t **ret)
{
	json_auto_t *all = json_pack("{sI sI}", "instructions", json_count(study->instructions),
				     "gaps", json_count(study->gaps));
	json_auto_t *parts = json_object();

	if (!study->instructions)
		return nrm_error_new(
			"the selection holds no instructions; -stats says what %s holds",
			study->replay->path);
	if (study->gaps)
		notice("gaps in the trace, whose instructions or addresses the models lack: %" PRIu64,
		       study->gaps);
	for (enum analysis_id id = 0; id < ANALYSIS_COUNT; id++) {
		if (!study->analyses[id])
			continue;
		json_t *results = json_object();

		json_object_set_new(parts, types[id]->name, results);
		NRM_TRY(types[id]->describe(study->analyses[id], all, results));
	}
	json_object_update(all, parts);
	if (study->request.explain)
		explain_find(all);
	*ret = json_incref(all);
	return NULL;
}

void study_print(const struct study *study, const json_t *results, struct output *out)
{
	const char *separator = "";

	for (enum analysis_id id = 0; id < ANALYSIS_COUNT; id++) {
		if (!study->request.wanted[id])
			continue;
		output_text(out, separator);
		types[id]->print(results, json_object_get(results, types[id]->name), out);
		separator = "\n";
	}
	if (study->request.explain) {
		output_text(out, separator);
		explain_print(results, out);
	}
}

const struct costs *study_costs(const struct study *study, enum analysis_id id)
{
	return study && study->analyses[id] && types[id]->costs
		       ? types[id]->costs(study->analyses[id])
		       : NULL;
}

void study_free(struct study *study)
{
	if (!study)
		return;
	for (enum analysis_id id = 0; id < ANALYSIS_COUNT; id++)
		if (study->analyses[id])
			types[id]->free(study->analyses[id]);
	objects_free(study->objects);
	g_free(study);
}
