/* SPDX-License-Identifier: MIT */
/*
 * A task's events on their way to the sink. stream.c takes them; under a short --last, recent.c
 * holds them back; chunks.c codes them; context.c keeps what a window must begin with. All but the
 * first are called with the stream's lock held.
 */
#ifndef LIBNRM_WRITE_STREAM_H
#define LIBNRM_WRITE_STREAM_H

#include "libnrm/write/history.h"
#include "libnrm/write/internal.h"

struct nrm_chunker {
	struct nrm_chunk chunk;
	struct nrm_bytes sections[NRM_SECTION_COUNT];
	struct nrm_predictor *predictor; /* Set while the stream is busy. */
	uint64_t begun; /* When the chunk was, by the collector's clock; 0 while it is empty. */
	uint64_t time; /* The latest. */
	uint64_t run_blocks, run_instructions; /* Of the run that is still growing. */

	uint64_t program; /* A checksum of the task's name and its first block. */
	bool has_run;
	uint64_t full_chunks;
	size_t flushed; /* Decoded bytes of the chunks cut short since the last full one. */
};

struct nrm_recent {
	struct nrm_bytes entries;
	size_t oldest; /* Its offset. */
	uint64_t instructions;
	bool overflowed;
};

struct nrm_context {
	bool wanted;
	struct nrm_call_stack calls;
	/* Only when the writer keeps just the newest chunks. */
	struct nrm_history history;
	uint64_t instructions, time;
};

struct nrm_stream {
	struct nrm_writer *writer;
	struct nrm_space *space;
	struct nrm_stream *next, **link;
	pthread_mutex_t lock;
	uint64_t time; /* The latest. It never runs backward: the reader's merge depends on that. */
	struct nrm_recent recent;
	struct nrm_chunker chunker;
	struct nrm_context context;
};

/* chunks.c */
void nrm_chunks_event(struct nrm_stream *stream, const struct nrm_event *event);
struct nrm_consumed nrm_chunks_records(struct nrm_stream *stream, uint64_t time,
				       const uint8_t *records, size_t size, uint64_t most);
/* Ends the chunk, and lets go of the buffers. */
void nrm_chunks_rest(struct nrm_stream *stream);

/* recent.c */
void nrm_recent_event(struct nrm_stream *stream, const struct nrm_event *event);
struct nrm_consumed nrm_recent_records(struct nrm_stream *stream, uint64_t time,
				       const uint8_t *records, size_t size, uint64_t most);
/* Hands what it holds to the chunks. */
void nrm_recent_drain(struct nrm_stream *stream);

/* context.c */
void nrm_context_event(struct nrm_stream *stream, const struct nrm_event *event);
/* Takes whole records. */
void nrm_context_records(struct nrm_stream *stream, const uint8_t *records, size_t size);
typedef void nrm_event_fn(void *context, const struct nrm_event *event);
/* Gives the events with which a window begins. */
void nrm_context_state(struct nrm_stream *stream, uint64_t time, nrm_event_fn *take, void *context);
/* Sends the sink a chunk that can stand for all of the stream so far. */
void nrm_context_summarise(struct nrm_stream *stream, enum nrm_role role);
void nrm_context_free(struct nrm_context *context);

#endif
