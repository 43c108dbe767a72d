/* SPDX-License-Identifier: MIT */
/* Decodes events chunks: ahead of the reader on worker threads, or as each is taken. */
#ifndef LIBNRM_READ_DECODER_H
#define LIBNRM_READ_DECODER_H

#include "libnrm/read/dictionary.h"

/* An events chunk in memory. Its events have been checked, and its blocks expanded. */
struct nrm_decoded {
	const struct nrm_chunk *chunk;
	enum nrm_chunk_state state;
	struct nrm_bytes events;
	struct nrm_bytes times;
	struct nrm_bytes blocks; /* uint32_t */
	struct nrm_bytes values; /* uint64_t */
	struct nrm_bytes run_values; /* uint32_t: how many values each run takes */
};

/* Whether the ids and sizes in an event other than a run are possible. */
bool nrm_event_in_range(const struct nrm_info *info, const struct nrm_event *event);

/* Where a chunk's next run has its blocks and values. */
struct nrm_run_place {
	size_t run, block, value;
};

/* nrm_event_load(), and a run's pointers. */
static inline void nrm_decoded_next(const struct nrm_decoded *decoded, struct nrm_event_input *in,
				    struct nrm_run_place *place, struct nrm_event *event)
{
	nrm_event_load(in, event);
	if (event->kind != NRM_EVENT_RUN || !decoded->run_values.size)
		return;
	event->run.blocks = NRM_ITEMS(decoded->blocks, uint32_t) + place->block;
	event->run.values = NRM_ITEMS(decoded->values, uint64_t) + place->value;
	event->run.first = 0;
	place->block += event->run.block_count;
	place->value += NRM_ITEMS(decoded->run_values, uint32_t)[place->run++];
}

static inline size_t nrm_decoded_bytes(const struct nrm_decoded *decoded)
{
	return decoded->events.capacity + decoded->times.capacity + decoded->blocks.capacity +
	       decoded->values.capacity + decoded->run_values.capacity;
}

struct nrm_decoder;

/* NULL when memory has run out. */
struct nrm_decoder *nrm_decoder_new(const struct nrm_source *source,
				    const struct nrm_dictionary *dictionary);
void nrm_decoder_free(struct nrm_decoder *decoder); /* Accepts NULL. */
/* Borrows the list until the next call, which waits for the workers to let go of it. */
void nrm_decoder_plan(struct nrm_decoder *decoder, const struct nrm_chunk *const *chunks,
		      size_t count, bool ahead);
/* From the next plan on, chunks come without their blocks and values. No plan may be under way. */
void nrm_decoder_skip_runs(struct nrm_decoder *decoder, bool skips);
/* Swaps the plan's next chunk into *decoded, whose buffers are used again. */
void nrm_decoder_take(struct nrm_decoder *decoder, struct nrm_decoded *decoded);
void nrm_decoded_free(struct nrm_decoded *decoded);

#endif
