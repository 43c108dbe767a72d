/* SPDX-License-Identifier: MIT */
/* Looks ahead in one task as far as the first block of its next run, without decoding any runs. */
#ifndef LIBNRM_READ_PEEK_H
#define LIBNRM_READ_PEEK_H

#include "libnrm/read/trace.h"

struct nrm_peek {
	const struct nrm_chunk *chunk;
	struct nrm_event_input events; /* What is left of the chunk. */
	const uint32_t *block; /* The first of its next run. */
	struct nrm_event event;
	/* For the task's later chunks. */
	struct nrm_unpacker unpacker;
	uint32_t first_block;
};

/* NULL at the task's end. Not to be called again after a run. */
const struct nrm_event *nrm_peek_next(struct nrm_peek *peek, const struct nrm_trace *trace);

#endif
