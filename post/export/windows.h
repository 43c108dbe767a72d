/* SPDX-License-Identifier: GPL-3.0-or-later */
/* How a trace lies in its run, and which threads run in a part of it. */
#ifndef POST_EXPORT_WINDOWS_H
#define POST_EXPORT_WINDOWS_H

#include "post/code/replay.h"

/* Part of one thread, in that thread's instructions. */
struct piece {
	int32_t tid;
	uint64_t skip, count;
};

/* The run's instructions before the trace's first. */
uint64_t recorded_skip(const struct replay *replay);
/* Whether the trace says that it was made with --every or --intervals. */
bool recorded_in_windows(const struct replay *replay);

/* Appends the parts of a piece between which the recording skipped instructions. */
NRM_MUST_CHECK struct nrm_error *windows_of_piece(struct replay *replay, const struct piece *piece,
						  GArray *windows);

/* A part of the trace, counted over all threads, and the part of one thread that lies in it. */
struct trace_part {
	uint64_t first, start, end; /* Its warm-up lies before `start`. */
	struct piece piece; /* With its warm-up. */
	uint64_t warmup;
};

/*
 * Finds each struct interval of the run in the trace, with `warmup` if that is not 0. Its piece is
 * that of its busiest thread, or of the one that -tid names. `parts` start as zero.
 */
NRM_MUST_CHECK struct nrm_error *parts_of_intervals(struct replay *replay, const GArray *intervals,
						    uint64_t warmup, struct trace_part *parts);

#endif
