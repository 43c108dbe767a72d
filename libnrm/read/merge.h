/* SPDX-License-Identifier: MIT */
/* Puts the events of all tasks in one order: by time, then by task, then as stored. */
#ifndef LIBNRM_READ_MERGE_H
#define LIBNRM_READ_MERGE_H

#include "libnrm/read/decoder.h"
#include "libnrm/read/peek.h"

#define NRM_MAX_OPEN_CHUNK_BYTES (1ULL << 30)

struct nrm_merge {
	const struct nrm_trace *trace;
	struct nrm_decoder *decoder;
	struct nrm_damage damage;
	struct nrm_bytes plan; /* The chunks that the selection needs, by their first events. */
	size_t opened;
	struct nrm_bytes heap; /* The open chunks, by their next events. */
	bool top_is_spent;
	size_t open_bytes;
	struct nrm_decoded spare;
};

struct nrm_error *nrm_merge_init(struct nrm_merge *merge, const struct nrm_trace *trace);
void nrm_merge_deinit(struct nrm_merge *merge);
/* Starts again with the selection's tasks. *ret is the number of their instructions. */
struct nrm_error *nrm_merge_choose(struct nrm_merge *merge, const struct nrm_selection *selection,
				   uint64_t *ret);
/*
 * Must follow. Leaves out chunks that lie wholly within the first `skip` instructions, and returns
 * the number of instructions in those.
 */
uint64_t nrm_merge_seek(struct nrm_merge *merge, uint64_t skip, bool ahead);
/* *ret lives until the next call, and is NULL at the end. It lacks its position. */
struct nrm_error *nrm_merge_next(struct nrm_merge *merge, struct nrm_event **ret);

/* Makes a look-ahead start after the event that was handed out last. False when there is none. */
bool nrm_merge_start_peek(const struct nrm_merge *merge, struct nrm_peek *peek);

#endif
