/* SPDX-License-Identifier: MIT */
/* perf_server -f: a task for each program, with its samples as counter events, and its marks. */
#ifndef PERFOMETER_SERVER_RECORDER_H
#define PERFOMETER_SERVER_RECORDER_H

#include "perfometer/server/program.h"

/* Properties of a recording. A program's key has its pid and the time of its start event. */
#define PROPERTY_DETAILS "perfometer.details.%d.%" G_GUINT64_FORMAT
#define PROPERTY_TITLE "counter.title.%s"
#define PROPERTY_UNIT "counter.unit.%s"
#define PROPERTY_NOTICES "notices"

/* Once there is something to record, a file that is there already gets a number in its name. */
NRM_MUST_CHECK struct nrm_error *recorder_open(const char *path);
NRM_MUST_CHECK struct nrm_error *recorder_close(void);

/* These do nothing without a recording. Events are at the time program->last. */
void recorder_begin(struct program *program);
void recorder_metrics(const struct program *program);
void recorder_value(const struct program *program, const char *metric, double value);
void recorder_mark(const struct program *program, uint32_t color, const char *label);
void recorder_gap(const struct program *program, enum nrm_gap_reason reason, uint64_t count,
		  const char *what);
/* For one that has ended or is lost. */
void recorder_end(const struct program *program);

#endif
