/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The files of a simulator report: one for each thread, or for each chosen SimPoint interval. */
#ifndef POST_EXPORT_PIECES_H
#define POST_EXPORT_PIECES_H

#include "post/report/report.h"

#define PIECES_MAX_INTERVALS 100000

struct piece {
	int32_t tid;
	uint64_t skip, count; /* In that thread's instructions. */
};

/* -interval, -warmup, and -simpoints as an option of another report. */
extern const struct option_spec interval_options[];
extern const struct option_spec simpoint_options[];
uint64_t pieces_interval(void);

/* The replay has the piece selected. */
typedef struct nrm_error *piece_write_fn(void *context, const struct piece *piece,
					 struct output *out);

/* job->argument, if there is one, stands for -simpoints. */
NRM_MUST_CHECK struct nrm_error *pieces_write(struct report_job *job, piece_write_fn *write,
					      void *context);

/* Appends the interval numbers (uint64_t) of a SimPoint result, sorted and each once. */
NRM_MUST_CHECK struct nrm_error *simpoints_parse(const char *name, char **lines, GArray *intervals);

#endif
