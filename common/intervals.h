/* SPDX-License-Identifier: MIT */
/*
 * Chosen parts of a run, as 'post -phases' writes them and 'swtrace run --intervals' reads them:
 * lines of START COUNT WEIGHT and, optionally, WARM-UP. A # starts a comment.
 */
#ifndef COMMON_INTERVALS_H
#define COMMON_INTERVALS_H

#include <glib.h>

#include "libnrm/error.h"

#define INTERVALS_MAX 500
/* The trace property that holds those of --intervals. */
#define INTERVALS_PROPERTY "intervals"

/* In instructions of the run, over all threads, as --skip counts them. */
struct interval {
	uint64_t start;
	uint64_t count;
	uint64_t warmup; /* Instructions before `start`; never more than there are. */
	double weight; /* The share of the run that it stands for. */
};

/* Whether the lines have the columns of this format, and not the two of SimPoint's. */
bool intervals_recognise(char **lines);
/* *ret holds struct interval, in the order of interval_first(). `name` is for messages. */
NRM_MUST_CHECK struct nrm_error *intervals_parse(const char *name, char **lines, GArray **ret);
/* The caller frees the text. */
char *intervals_format(const GArray *intervals);
/* How many instructions before `position` lie in an interval or its warm-up. */
uint64_t intervals_covered(const GArray *intervals, uint64_t position);

static inline uint64_t interval_first(const struct interval *interval)
{
	return interval->start - interval->warmup;
}

static inline uint64_t interval_end(const struct interval *interval)
{
	return interval->start + interval->count;
}

#endif
