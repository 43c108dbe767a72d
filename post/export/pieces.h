/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The files of a simulator report: one for each thread, each window or each chosen interval. */
#ifndef POST_EXPORT_PIECES_H
#define POST_EXPORT_PIECES_H

#include "post/export/windows.h"
#include "post/report/report.h"

#define PIECES_MAX_INTERVALS 100000

/* -interval, -warmup, and -simpoints as an option of another report. */
extern const struct option_spec interval_options[];
extern const struct option_spec simpoint_options[];
uint64_t pieces_interval(void);

/* The replay has the piece selected. */
typedef struct nrm_error *piece_write_fn(void *context, const struct piece *piece,
					 struct output *out);

enum pieces_purpose {
	PIECES_TO_SIMULATE,
	/* To choose intervals from: the busiest thread gets the plain name, and windows one file.
	 */
	PIECES_TO_CHOOSE_FROM,
};

/* job->argument, if there is one, stands for -simpoints. */
NRM_MUST_CHECK struct nrm_error *pieces_write(struct report_job *job, enum pieces_purpose purpose,
					      piece_write_fn *write, void *context);

/* Appends the interval numbers (uint64_t) of a SimPoint result, sorted and each once. */
NRM_MUST_CHECK struct nrm_error *simpoints_parse(const char *name, char **lines, GArray *intervals);

#endif
