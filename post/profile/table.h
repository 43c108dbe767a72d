/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The columns that the profile's text reports share. */
#ifndef POST_PROFILE_TABLE_H
#define POST_PROFILE_TABLE_H

#include "post/profile/profile.h"
#include "post/report/report.h"

/* Defines a report that prints a profile made under the command line's filter. */
#define PROFILE_REPORT(object, print, ...)                            \
	static struct nrm_error *run_##object(struct report_job *job) \
	{                                                             \
		g_autoptr(profile_t) profile = NULL;                  \
		NRM_TRY(profile_for_report(job->replay, &profile));   \
		return print(job, profile);                           \
	}                                                             \
	static const struct report object = {                         \
		.shared_options = profile_filter_options,             \
		.run = run_##object,                                  \
		__VA_ARGS__,                                          \
	};                                                            \
	REPORT_REGISTER(object)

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
