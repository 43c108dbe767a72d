/* SPDX-License-Identifier: MIT */
/* Puts the events of all tasks in one order: by time, then by task, then as stored. */
#ifndef LIBNRM_READ_MERGE_H
#define LIBNRM_READ_MERGE_H

#include "libnrm/read/decoder.h"

#define NRM_MAX_OPEN_CHUNK_BYTES (1ULL << 30)

struct nrm_merge {
	struct nrm_source *source;
	struct nrm_dictionary *dictionary;
	struct nrm_decoder *decoder;
	struct nrm_bytes sorted; /* Every events chunk, in the order of their first events. */
	struct nrm_bytes plan; /* Those that the selection needs. */
	size_t opened;
	struct nrm_bytes heap; /* The open chunks, by their next events. */
	bool top_is_spent;
	size_t open_bytes;
	struct nrm_decoded spare;
};

/* Also totals the instructions and the time in the dictionary's header and tasks. */
struct nrm_error *nrm_merge_init(struct nrm_merge *merge, struct nrm_source *source,
				 struct nrm_dictionary *dictionary);
void nrm_merge_deinit(struct nrm_merge *merge);
/*
 * Starts again, leaving out chunks that lie wholly within the first `skip` instructions. *ret is
 * the number of instructions in those.
 */
struct nrm_error *nrm_merge_seek(struct nrm_merge *merge, int32_t tid, uint64_t skip,
				 uint64_t *ret);
/* *ret lives until the next call, and is NULL at the end. It lacks its position. */
struct nrm_error *nrm_merge_next(struct nrm_merge *merge, const struct nrm_event **ret);

#endif
