/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The command line's side of the analyses. */
#ifndef POST_ANALYSES_OPTIONS_H
#define POST_ANALYSES_OPTIONS_H

#include "common/options.h"
#include "post/analyses/analysis.h"

/* The analyses that have costs by instruction, and the shapes of the modelled machine. */
extern const struct option_spec model_options[];

bool models_were_asked_for(void);
/* Completes a request with those options. *ret is NULL when that asks for nothing. */
NRM_MUST_CHECK struct nrm_error *
study_start_as_typed(struct replay *replay, struct study_request request, struct study **ret);

#endif
