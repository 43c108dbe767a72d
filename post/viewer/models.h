/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The analyses' results, as the page shows them. */
#ifndef POST_VIEWER_MODELS_H
#define POST_VIEWER_MODELS_H

#include "post/analyses/options.h"
#include "post/viewer/view.h"

extern const struct option_spec viewer_options[];

/* Sets view->models, unless the trace is long and none were asked for. They join the next pass. */
NRM_MUST_CHECK struct nrm_error *models_prepare(struct view *view);
NRM_MUST_CHECK struct nrm_error *models_finish(struct models *models);
void models_free(struct models *models); /* Accepts NULL. */

/* Sets "models". These two accept NULL. */
void models_to_json(struct models *models, json_t *document);
/* Sets the "costs" of a row of code, if it has any. */
void models_add_costs(const struct models *models, const struct nrm_function *function,
		      uint64_t address, json_t *row);

#endif
