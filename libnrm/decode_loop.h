/* SPDX-License-Identifier: MIT */
/* The loop that restores values, compiled once for each instruction set with two kernels. */
#ifndef LIBNRM_DECODE_LOOP_H
#define LIBNRM_DECODE_LOOP_H

#include "libnrm/codec.h"

#define NRM_EXPANDED 1024 /* Differences at a time: they stay in the first cache. */

/* Reads four differences of these sizes, 8 bytes from each; returns the bytes that they take. */
typedef size_t nrm_expand_fn(const uint8_t *sizes, const uint8_t *deltas, uint64_t *differences);
/* Adds up to 8 differences to their line, and writes the sums. May read and write all 8. */
typedef void nrm_add_fn(const uint64_t *differences, unsigned int count, uint64_t *line,
			uint64_t *values);

NRM_ALWAYS_INLINE bool nrm_restore_loop(const struct nrm_restoring *job, nrm_expand_fn *expand,
					nrm_add_fn *add)
{
	uint64_t differences[NRM_EXPANDED + NRM_MAX_BLOCK_VALUES + 2 * NRM_LINE_VALUES] = { 0 };
	const struct nrm_block_summary *summaries = job->summaries;
	uint64_t(*history)[NRM_LINE_VALUES] = job->predictor->history;
	const uint8_t *sizes = job->sizes, *deltas = job->deltas;
	uint64_t *values = job->values, *next = differences;
	size_t unread = job->value_count, ready = 0;

	for (const uint32_t *id = job->blocks, *end = id + job->block_count; id < end; id++) {
		struct nrm_block_summary summary = summaries[*id];
		unsigned int count = NRM_TOKEN_VALUES(summary.token);
		uint32_t line = summary.line;

		if (__builtin_expect(count > ready, 0)) {
			size_t more = unread < NRM_EXPANDED ? unread : NRM_EXPANDED;

			next = memmove(differences, next, ready * sizeof(*next));
			for (size_t i = 0; i < more; i += 4)
				deltas += expand(sizes + i, deltas, next + ready + i);
			sizes += more;
			unread -= more;
			ready += more;
			if (count > ready)
				return false;
		}
		ready -= count;
		for (; __builtin_expect(count > NRM_LINE_VALUES, 0); count -= NRM_LINE_VALUES) {
			add(next, NRM_LINE_VALUES, history[line], values);
			next += NRM_LINE_VALUES;
			values += NRM_LINE_VALUES;
			line = (line + NRM_LINE_STEP) % NRM_HISTORY_LINES;
		}
		add(next, count, history[line], values);
		next += count;
		values += count;
	}
	return !ready && !unread;
}

#endif
