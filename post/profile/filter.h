/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Which part of a trace a profile shows. */
#ifndef POST_PROFILE_FILTER_H
#define POST_PROFILE_FILTER_H

#include "common/options.h"
#include "post/code/replay.h"

/* All zero keeps everything. */
struct profile_filter {
	const char *process; /* A pid or a name. */
	const char *thread; /* A tid or a name. */
	bool has_cpu;
	uint64_t cpu;
	double from; /* Seconds after the start of the trace. */
	double to; /* 0 for the end. */
	bool has_sample_range;
	uint64_t sample_range[2]; /* First and last, counted from 1. */
	const char *state; /* "cpu", "wait" or a name from nrm_sample_state_name(). */
	/* Only stacks through this function or module count, and they start there. */
	const char *focus;
	const char *focus_module;
	GPtrArray *charged_modules; /* Their weight goes to their callers. May be NULL. */
	bool has_clip;
	double clip; /* Percent of the total under which a report hides a row. */
};

/* The command line's filter, and the options that fill it. */
extern struct profile_filter profile_filter_given;
extern const struct option_spec profile_filter_options[];

NRM_MUST_CHECK struct nrm_error *filter_check(const struct profile_filter *filter,
					      const struct replay *replay);

/* Applies all but focus, charge and clip to a sequence of events. */
struct event_filter {
	const struct profile_filter *filter;
	uint64_t start_time;
	uint64_t samples_seen;
	GArray *tasks;
};

void event_filter_init(struct event_filter *events, const struct profile_filter *filter,
		       const struct replay *replay);
void event_filter_clear(struct event_filter *events);
/* Takes every event in order, and says whether it is kept. */
bool event_filter_keeps(struct event_filter *events, const struct nrm_event *event);

/* Whether a stack counts from this function inward. */
/* Whether it leaves anything out, or moves it. */
bool filter_narrows(const struct profile_filter *filter);
bool filter_focuses_on(const struct profile_filter *filter, const struct nrm_function *function);
bool filter_charges(const struct profile_filter *filter, const struct nrm_function *function);

#endif
