/* SPDX-License-Identifier: MIT */
/* What the cursors of a trace share. */
#ifndef LIBNRM_READ_TRACE_H
#define LIBNRM_READ_TRACE_H

#include "libnrm/read/dictionary.h"

struct nrm_trace {
	struct nrm_source source;
	struct nrm_dictionary dictionary;
	/* Pointers to the events chunks: by their first events, and the same by task. */
	struct nrm_bytes by_time;
	const struct nrm_chunk **by_task;
	uint32_t *task_ends; /* By task id: where its chunks end in by_task. */
};

/* The order of events: by time, then by task, then as stored. */
static inline bool nrm_earlier(uint64_t a_time, const struct nrm_chunk *a, uint64_t b_time,
			       const struct nrm_chunk *b)
{
	if (a_time != b_time)
		return a_time < b_time;
	return a->task != b->task ? a->task < b->task : a->offset < b->offset;
}

void nrm_chunks_sort(const struct nrm_chunk **chunks, size_t count);
/* The chunks of a task that is defined, in order. */
const struct nrm_chunk *const *nrm_trace_chunks(const struct nrm_trace *trace, uint32_t task,
						size_t *count);

#endif
