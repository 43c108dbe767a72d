/* SPDX-License-Identifier: MIT */
/* Which instructions --skip, --count, --every and --intervals ask for, by their number in the run.
 */
#ifndef SWTRACE_RECORDING_WINDOW_H
#define SWTRACE_RECORDING_WINDOW_H

#include "common/intervals.h"
#include "swtrace/recording/options.h"

/* A stretch of instructions that are all recorded, or all passed over. */
struct stretch {
	bool recorded;
	uint64_t length; /* UINT64_MAX when it lasts for ever. */
};

static inline struct stretch stretch_in_intervals(const GArray *intervals, uint64_t position)
{
	for (guint i = 0; i < intervals->len; i++) {
		const struct interval *interval = &g_array_index(intervals, struct interval, i);

		if (position < interval_first(interval))
			return (struct stretch){ false, interval_first(interval) - position };
		if (position < interval_end(interval))
			return (struct stretch){ true, interval_end(interval) - position };
	}
	return (struct stretch){ false, UINT64_MAX };
}

static inline struct stretch stretch_at(const struct trace_options *options, uint64_t position)
{
	if (options->intervals)
		return stretch_in_intervals(options->intervals, position);
	if (position < options->skip)
		return (struct stretch){ false, options->skip - position };
	if (!options->count || (options->every && options->every <= options->count))
		return (struct stretch){ true, UINT64_MAX };
	position -= options->skip;
	if (options->every)
		position %= options->every;
	if (position < options->count)
		return (struct stretch){ true, options->count - position };
	return (struct stretch){ false, options->every ? options->every - position : UINT64_MAX };
}

#endif
