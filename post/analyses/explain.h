/* SPDX-License-Identifier: GPL-3.0-or-later */
/* -explain: the few findings of the other analyses that are worth a fix. */
#ifndef POST_ANALYSES_EXPLAIN_H
#define POST_ANALYSES_EXPLAIN_H

#include "post/analyses/analysis.h"

static inline bool explain_needs(enum analysis_id id)
{
	return id != ANALYSIS_REUSE;
}

/* Adds "findings" and "modelled_cycles" to the results of those analyses. */
void explain_find(json_t *results);
void explain_print(const json_t *results, struct output *out);

#endif
