/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * An analysis runs a model over the selection. All that are asked for share one pass. Each gives
 * its results as JSON, from which come its text, the findings of -explain and the viewer's pages.
 */
#ifndef POST_ANALYSES_ANALYSIS_H
#define POST_ANALYSES_ANALYSIS_H

#include "post/analyses/costs.h"
#include "post/analyses/shapes.h"

/* In the order of their output. */
enum analysis_id {
	ANALYSIS_CACHE,
	ANALYSIS_PREDICT,
	ANALYSIS_REUSE,
	ANALYSIS_SHARING,
	ANALYSIS_CALLS,
	ANALYSIS_COUNT,
};

struct study_request {
	bool wanted[ANALYSIS_COUNT];
	bool explain; /* It runs the analyses that it needs. */
	const char *function; /* Of -calls; NULL for all. */
	const char *shapes[SHAPE_COUNT]; /* As typed; NULL for the default. */
	uint64_t top; /* Rows in each table. */
};

#define STUDY_DEFAULT_TOP 10

/* What the analyses of one pass share. */
struct study {
	struct replay *replay;
	struct study_request request;
	struct shapes shapes;
	struct objects *objects; /* NULL unless an analysis names data. */
	uint64_t instructions, gaps;
	void *analyses[ANALYSIS_COUNT]; /* NULL for one that does not run. */
};

struct analysis_type {
	const char *name; /* Its option, and its key in the JSON. */
	unsigned int needs; /* enum nrm_capability */
	bool names_data;
	/* Returns its state, and calls replay_add(). */
	void *(*start)(struct study *study);
	/* After the pass. Adds its totals to `totals` and all else to `results`. It may read the
	 * trace. */
	struct nrm_error *(*describe)(void *state, json_t *totals, json_t *results);
	void (*print)(const json_t *totals, const json_t *results, struct output *out);
	const struct costs *(*costs)(const void *state); /* Optional. */
	void (*free)(void *state);
};

extern const struct analysis_type cache_analysis, predict_analysis, reuse_analysis,
	sharing_analysis, calls_analysis;

/* Adds its analyses to the next replay_pass(), which the calls below need to have run. */
NRM_MUST_CHECK struct nrm_error *
study_start(struct replay *replay, const struct study_request *request, struct study **ret);
/* One object: the totals, each analysis under its name, and "findings" if they were asked for. */
NRM_MUST_CHECK struct nrm_error *study_describe(struct study *study, json_t **ret);
void study_print(const struct study *study, const json_t *results, struct output *out);
/* NULL when that analysis did not run, or has no costs by instruction. */
const struct costs *study_costs(const struct study *study, enum analysis_id id);
void study_free(struct study *study); /* Accepts NULL. */
typedef struct study study_t; /* For g_autoptr(). */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(study_t, study_free)

/* Tells apart the user addresses of two processes, in a model that they share. */
static inline uint64_t address_in_process(uint64_t address, const struct nrm_task *task)
{
	return (int64_t)address < 0 ? address : address ^ (uint64_t)(task->pid & INT16_MAX) << 48;
}

#endif
