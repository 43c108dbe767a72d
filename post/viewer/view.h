/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * What one pass over a trace gathers for the page. The axis counts instructions, as -skip does,
 * or in a trace without any, nanoseconds. page/data.js describes each piece of JSON.
 */
#ifndef POST_VIEWER_VIEW_H
#define POST_VIEWER_VIEW_H

#include "post/callstack.h"
#include "post/regions.h"
#include "post/viewer/catalog.h"

struct track {
	uint32_t thread;
	uint32_t state; /* enum nrm_sample_state */
	int32_t cpu; /* -1 when unknown. */
	uint32_t uses;
};

/* One way in which the weight of an instruction comes about. Keys are those of code_weights. */
struct code_use {
	uint64_t module_address;
	const struct nrm_site *site; /* NULL for a sample. */
	uint32_t own_key; /* Each of the three may be 0. */
	uint32_t taken_key;
	uint32_t callee; /* An entry. */
};

struct view {
	struct replay *replay;
	bool served;
	bool traced;
	const char *unit;
	uint64_t from;
	uint64_t to;
	uint64_t slice_width;
	uint32_t slice_count;

	GPtrArray *threads; /* For each thread, its last task that ran. An exec makes another. */
	GArray *thread_of_task;
	struct tally tracks;

	struct catalog catalog;
	struct cells code_weights;
	GPtrArray *code_uses; /* For each entry, NULL or a GArray. */
	struct timeline *timeline;

	/* Only when traced. */
	struct callstack *stacks;
	struct call_log *call_log;
	struct nrm_region_history *regions;
	struct address_samples *addresses; /* NULL without data addresses. */
};

/* Reads the replay's selection. Free the view also on failure. */
NRM_MUST_CHECK struct nrm_error *view_gather(struct replay *replay, bool served, struct view **ret);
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

static inline uint32_t view_slice(const struct view *view, uint64_t at)
{
	return at < view->from ? 0
			       : MIN((at - view->from) / view->slice_width, view->slice_count - 1);
}

/* Where an event lies on the axis. */
uint64_t view_place(const struct view *view, const struct nrm_event *event);
uint32_t view_track(struct view *view, const struct nrm_task *task, uint32_t state, int32_t cpu);
void view_add_use(struct view *view, const struct nrm_function *function,
		  const struct code_use *use);

/* Each reads the selection, passes every event to view_observe(), and fills in the weights. */
NRM_MUST_CHECK struct nrm_error *view_weigh_instructions(struct view *view);
NRM_MUST_CHECK struct nrm_error *view_weigh_samples(struct view *view);
void view_observe(struct view *view, const struct nrm_event *event);

/* With `sliced`, the weights are given for each slice if they can be. */
json_t *view_code(struct view *view, uint32_t entry, bool sliced);
NRM_MUST_CHECK struct nrm_error *view_steps(struct view *view, uint64_t from, uint64_t to,
					    json_t **ret);

#endif
