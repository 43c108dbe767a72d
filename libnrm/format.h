/* SPDX-License-Identifier: MIT */
/* The container of a .nrm2 file: its preamble, chunks and events. See docs/format.md. */
#ifndef LIBNRM_FORMAT_H
#define LIBNRM_FORMAT_H

#include <nrm.h>
#include <zstd.h>

#include "libnrm/bytes.h"

#define NRM_MAGIC "\x89NRM\r\n\x1a\n"
#define NRM_MAGIC_BYTES 8
#define NRM_PREAMBLE_BYTES 16
#define NRM_CHUNK_SYNC "NRMc"
#define NRM_CHUNK_HEADER_BYTES 56
#define NRM_END_BYTES (NRM_CHUNK_HEADER_BYTES + 8)
#define NRM_INDEX_ENTRY_BYTES (8 + NRM_CHUNK_HEADER_BYTES)

#define NRM_MAX_CHUNK_BYTES (32U << 20) /* Stored, and decompressed. */
#define NRM_MAX_CHUNK_BLOCKS (2U << 20)
#define NRM_MAX_CHUNK_VALUES (2U << 20)
#define NRM_MAX_CHUNKS (4U << 20)

enum nrm_chunk_kind {
	NRM_CHUNK_DEFINITIONS = 1,
	NRM_CHUNK_EVENTS = 2,
	NRM_CHUNK_INDEX = 3,
	NRM_CHUNK_END = 4,
	NRM_CHUNK_BASE = 5, /* A copy of an events chunk against which later ones are compressed. */
};

/* Of an events chunk. A definitions chunk has two, and the other kinds only the first. */
enum nrm_section {
	NRM_SECTION_MAIN,
	NRM_SECTION_FLOW,
	NRM_SECTION_NAMES = NRM_SECTION_FLOW, /* Of definitions. */
	NRM_SECTION_MISSES,
	NRM_SECTION_SIZES,
	NRM_SECTION_DELTAS,
	NRM_SECTION_TIMES, /* Since format 2. */
	NRM_SECTION_PAIRED_SIZES, /* In a file only: in place of the sizes, two to a byte. */
	NRM_SECTION_COUNT,
};

enum nrm_definition_kind {
	NRM_DEFINE_INFO = 1,
	NRM_DEFINE_PROPERTY = 2,
	NRM_DEFINE_TASK = 3,
	NRM_DEFINE_TASK_NAMES = 4,
	NRM_DEFINE_MODULE = 5,
	NRM_DEFINE_MAPPING = 6,
	NRM_DEFINE_SYMBOL = 7,
	NRM_DEFINE_FRAME = 8,
	NRM_DEFINE_BLOCK = 9,
	NRM_DEFINE_BLOCK_PART = 10,
	NRM_DEFINE_PLACEMENT = 11,
};

struct nrm_chunk {
	uint64_t offset; /* Of its header in the file. */
	uint32_t kind;
	uint32_t payload_bytes;
	uint32_t task;
	uint32_t sequence; /* Definitions count from 0, bases from 1. Events: its base, or 0. */
	uint64_t first_time;
	uint64_t last_time;
	uint64_t instructions;
	uint64_t checksum; /* Of the payload as stored. */
};

uint64_t nrm_checksum(const void *data, size_t size);
void nrm_preamble(uint32_t version, uint8_t out[NRM_PREAMBLE_BYTES]);
void nrm_chunk_header_store(const struct nrm_chunk *chunk, uint8_t out[NRM_CHUNK_HEADER_BYTES]);
/* False when these bytes are no sound header. Leaves the offset alone. */
bool nrm_chunk_header_load(const uint8_t in[NRM_CHUNK_HEADER_BYTES], struct nrm_chunk *ret);

/* zstd's levels. */
#define NRM_PACK_FAST 1
#define NRM_PACK_SMALL 9

/*
 * Makes `out` the whole chunk, header and payload, and completes *chunk. `base` is NULL, or the
 * sections to compress against. False: no memory.
 */
bool nrm_chunk_pack(ZSTD_CCtx *zstd, int level, struct nrm_chunk *chunk,
		    const struct nrm_bytes *base,
		    const struct nrm_bytes sections[NRM_SECTION_COUNT], struct nrm_bytes *out);
/* To be called before packing without a base: the sizes then compress faster and smaller. */
void nrm_sizes_pair(struct nrm_bytes sections[NRM_SECTION_COUNT]);

#define NRM_ALL_SECTIONS (~0U)

/* `wanted` has a bit for each section; others come back empty. 8 zero bytes follow each. */
bool nrm_chunk_unpack(ZSTD_DCtx *zstd, const struct nrm_chunk *chunk, const uint8_t *payload,
		      unsigned int wanted, const struct nrm_bytes *base,
		      struct nrm_bytes sections[NRM_SECTION_COUNT]);
void nrm_sections_free(struct nrm_bytes sections[NRM_SECTION_COUNT]);

static inline size_t nrm_event_data_size(const struct nrm_event *event)
{
	return event->kind == NRM_EVENT_MEMORY || event->kind == NRM_EVENT_STATE
		       ? event->memory.size
		       : 0;
}

/* Times are stored as the distance from `previous_time`, the event before in the chunk. */
void nrm_event_store(struct nrm_bytes sections[NRM_SECTION_COUNT], const struct nrm_event *event,
		     uint64_t previous_time);
void nrm_run_store(struct nrm_bytes sections[NRM_SECTION_COUNT], uint64_t elapsed, uint64_t blocks,
		   uint64_t instructions);

/* The events of a chunk. Format 1 has no section of times, and keeps each within its event. */
struct nrm_event_input {
	struct nrm_input events;
	struct nrm_input times;
	bool times_apart;
};

static inline struct nrm_event_input nrm_events_over(const struct nrm_bytes *events,
						     const struct nrm_bytes *times)
{
	return (struct nrm_event_input){ nrm_input_over(events->data, events->size),
					 nrm_input_over(times->data, times->size), times->size };
}

/* *event holds the event before, or the chunk's first time. Its task and position stay. */
void nrm_event_load(struct nrm_event_input *in, struct nrm_event *event);

#endif
