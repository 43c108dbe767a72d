/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * What one pass over a trace gathers for the page. The axis counts instructions, as -skip does,
 * or in a trace without any, nanoseconds. page/data.js describes each piece of JSON.
 */
#ifndef POST_VIEWER_VIEW_H
#define POST_VIEWER_VIEW_H

#include "post/profile/profile.h"
#include "post/viewer/catalog.h"

struct track {
	uint32_t thread;
	uint32_t state; /* enum nrm_sample_state */
	int32_t cpu; /* -1 when unknown. */
	uint32_t unused; /* A tally's key needs something after it. */
};

/* One way in which the weight of an instruction comes about. Keys are those of code_weights. */
struct code_use {
	uint64_t module_address;
	const struct nrm_site *site; /* NULL for a sample. */
	uint32_t own_key; /* Each of the three may be 0. */
	uint32_t taken_key;
	uint32_t callee; /* An entry. */
	uint64_t called_weight; /* Of those calls, in the whole selection. */
};

struct view {
	struct replay *replay;
	bool served;
	bool traced;
	const char *unit;
	struct profile_axis axis;
	struct profile *profile;

	GPtrArray *threads; /* For each thread, its last task that ran. An exec makes another. */
	GArray *thread_of_task;
	struct tally tracks;

	struct catalog catalog;
	GArray *catalog_nodes; /* Two for each of the profile's: under a whole stack, and a cut one.
				*/
	struct cells code_weights;
	GPtrArray *code_uses; /* For each entry, NULL or a GArray. */
	struct timeline *timeline;
	struct crash *crash;

	/* Only when traced. */
	struct call_log *call_log;
	struct nrm_inspector *inspector; /* NULL until it is needed. */
	struct models *models; /* May be NULL. */
	struct nrm_region_history *regions;
	struct address_samples *addresses; /* NULL without data addresses. */
};

/* The replay's next pass fills it; then call view_finish(). Free it also on failure. */
NRM_MUST_CHECK struct nrm_error *view_prepare(struct replay *replay, bool served,
					      struct view **ret);
NRM_MUST_CHECK struct nrm_error *view_finish(struct view *view);
void view_free(struct view *view);

/* These give JSON text, which the caller frees with free(). */
NRM_MUST_CHECK struct nrm_error *view_document(struct view *view, char **ret);
/* Consumes the value. */
char *view_dump(json_t *value);

/* For the parts below post/viewer/. */

static inline uint32_t view_thread(const struct view *view, const struct nrm_task *task)
{
	return g_array_index(view->thread_of_task, uint32_t, task->id);
}

/* Where an event lies on the axis. */
uint64_t view_place(const struct view *view, const struct nrm_event *event);

/* weights.c: during the pass, and after it. */
void view_add_cell(void *view, const struct profile_cell *cell);
void view_add_use(struct view *view, const struct nrm_function *function,
		  const struct code_use *use);
void view_list_uses(struct view *view);

/* With `sliced`, the weights are given for each slice if they can be. */
json_t *view_code(struct view *view, uint32_t entry, bool sliced);
NRM_MUST_CHECK struct nrm_error *view_steps(struct view *view, uint64_t from, uint64_t to,
					    json_t **ret);

#endif
