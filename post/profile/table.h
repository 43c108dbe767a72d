/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The columns that the profile's text reports share. */
#ifndef POST_PROFILE_TABLE_H
#define POST_PROFILE_TABLE_H

#include "post/profile/profile.h"
#include "post/report/report.h"

/* Defines a report that prints a profile made under the command line's filter. */
#define PROFILE_REPORT(object, print, details, ...)                       \
	static struct nrm_error *prepare_##object(struct report_job *job) \
	{                                                                 \
		return table_prepare(job, details);                       \
	}                                                                 \
	static struct nrm_error *run_##object(struct report_job *job)     \
	{                                                                 \
		NRM_TRY(profile_finish_report(job->state));               \
		return print(job, job->state);                            \
	}                                                                 \
	static const struct report object = {                             \
		.shared_options = profile_filter_options,                 \
		.prepare = prepare_##object,                              \
		.run = run_##object,                                      \
		__VA_ARGS__,                                              \
	};                                                                \
	REPORT_REGISTER(object)

/* Makes such a profile the job's state. */
NRM_MUST_CHECK struct nrm_error *table_prepare(struct report_job *job, unsigned int details);

struct table_row {
	uint64_t total, self, waiting, calls;
};

void table_total(struct output *out, const struct profile *profile);
/* The total, then the columns' titles, which end with `last`. */
void table_heading(struct output *out, const struct profile *profile, const char *last);
/* Ends a row with the function and its module. */
void table_function(struct output *out, const struct profile *profile, unsigned int indent,
		    uint32_t function);
void table_row(struct output *out, const struct profile *profile, struct table_row row,
	       unsigned int indent, uint32_t function);
/* Says that -clip hid something, when it did. */
void table_hidden(struct output *out, const struct profile *profile, uint64_t least, bool hid);

#endif
