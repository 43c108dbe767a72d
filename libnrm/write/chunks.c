// SPDX-License-Identifier: MIT
/* Codes a stream's events and records, and cuts them into chunks. */
#include "libnrm/write/stream.h"

/*
 * Chunk sizes, as decoded. A reader holds one chunk of each thread that was busy at the same time,
 * so those threads share a budget.
 */
#define LARGEST_CHUNK (7U << 20)
#define SMALLEST_CHUNK (128U << 10)
#define SHARED_BUDGET (64U << 20)
#define MOST_ALIKE_CHUNKS 256
/* Whole chunks are kept, so this many make up the last instructions that are wanted. */
#define RETAINED_CHUNKS 8

_Static_assert((LARGEST_CHUNK + NRM_BATCH_BYTES) / sizeof(uint32_t) <= NRM_MAX_CHUNK_BLOCKS,
	       "a chunk ends only after the batch that fills it");

/* Takes the latest time for a new event, and returns how long ago the chunk's last one was. */
static uint64_t elapse(struct nrm_chunker *chunker)
{
	if (!chunker->begun)
		chunker->begun = nrm_now();
	if (!chunker->sections[NRM_SECTION_MAIN].size)
		chunker->chunk.first_time = chunker->chunk.last_time = chunker->time;
	uint64_t elapsed = chunker->time - chunker->chunk.last_time;

	chunker->chunk.last_time = chunker->time;
	return elapsed;
}

static void end_run(struct nrm_chunker *chunker)
{
	if (!chunker->run_blocks)
		return;
	nrm_run_store(chunker->sections, elapse(chunker), chunker->run_blocks,
		      chunker->run_instructions);
	chunker->chunk.instructions += chunker->run_instructions;
	chunker->run_blocks = chunker->run_instructions = 0;
}

/* The same for the chunks that stand at the same place in two runs of a program. */
static struct nrm_likeness likeness_of(struct nrm_chunker *chunker, bool retained)
{
	const struct nrm_bytes *misses = &chunker->sections[NRM_SECTION_MISSES];

	if (retained || !misses->size || chunker->full_chunks >= MOST_ALIKE_CHUNKS)
		return (struct nrm_likeness){ 0 };
	if (!chunker->has_run)
		chunker->program ^= (uint64_t)nrm_load32(misses->data) << 32;
	chunker->has_run = true;
	return (struct nrm_likeness){ chunker->program,
				      2 * chunker->full_chunks + !!chunker->flushed };
}

static size_t decoded_bytes(const struct nrm_chunker *chunker)
{
	return chunker->sections[NRM_SECTION_MAIN].size * 8 +
	       chunker->sections[NRM_SECTION_FLOW].size * sizeof(uint32_t) +
	       chunker->sections[NRM_SECTION_SIZES].size * sizeof(uint64_t);
}

static void end_chunk(struct nrm_stream *stream)
{
	struct nrm_chunker *chunker = &stream->chunker;
	const struct nrm_bytes *events = &chunker->sections[NRM_SECTION_MAIN];
	bool retained = nrm_retains(&stream->writer->retention);

	end_run(chunker);
	if (!events->size && !events->failed)
		return;
	/* A file that is cut anywhere then holds the definitions of all its events. */
	nrm_definitions_flush(stream->writer);
	nrm_sink_submit(
		stream->writer->sink,
		&(struct nrm_job){ chunker->chunk, likeness_of(chunker, retained), NRM_ROLE_PLAIN },
		chunker->sections);
	stream->context.instructions += chunker->chunk.instructions;
	stream->context.time = chunker->time;
	if (retained)
		nrm_context_summarise(stream, NRM_ROLE_SUMMARY);
	chunker->chunk.instructions = chunker->begun = 0;
}

static struct nrm_predictor *take_predictor(struct nrm_writer *writer)
{
	for (unsigned int i = 0; i < NRM_SPARE_PREDICTORS; i++) {
		struct nrm_predictor *spare = atomic_exchange(&writer->spare_predictors[i], NULL);

		if (spare)
			return memset(spare, 0, sizeof(*spare));
	}
	return nrm_predictor_new();
}

static void return_predictor(struct nrm_writer *writer, struct nrm_predictor *predictor)
{
	for (unsigned int i = 0; predictor && i < NRM_SPARE_PREDICTORS; i++)
		predictor = atomic_exchange(&writer->spare_predictors[i], predictor);
	nrm_predictor_free(predictor);
}

void nrm_chunks_rest(struct nrm_stream *stream)
{
	struct nrm_chunker *chunker = &stream->chunker;
	size_t decoded = decoded_bytes(chunker);

	end_chunk(stream);
	chunker->flushed += decoded;
	nrm_sections_free(chunker->sections);
	if (chunker->predictor)
		stream->writer->busy_streams--;
	return_predictor(stream->writer, chunker->predictor);
	chunker->predictor = NULL;
}

/* A flush does not move the later ends, so that the chunks of two runs stay alike. */
static bool is_full(const struct nrm_stream *stream)
{
	const struct nrm_chunker *chunker = &stream->chunker;
	uint64_t wanted = stream->writer->retention.last_instructions;
	size_t decoded = decoded_bytes(chunker);

	return decoded >= SMALLEST_CHUNK &&
	       (chunker->flushed + decoded >= LARGEST_CHUNK ||
		decoded * stream->writer->busy_streams >= SHARED_BUDGET ||
		(wanted && chunker->chunk.instructions + chunker->run_instructions >=
				   wanted / RETAINED_CHUNKS));
}

static void end_chunk_if_full(struct nrm_stream *stream)
{
	struct nrm_chunker *chunker = &stream->chunker;

	if (!is_full(stream))
		return;
	end_chunk(stream);
	chunker->full_chunks++;
	chunker->flushed = 0;
	if (chunker->predictor)
		memset(chunker->predictor, 0, sizeof(*chunker->predictor));
}

void nrm_chunks_event(struct nrm_stream *stream, const struct nrm_event *event)
{
	struct nrm_chunker *chunker = &stream->chunker;

	end_run(chunker);
	chunker->time = event->time;
	nrm_event_store(chunker->sections, event, event->time - elapse(chunker));
	nrm_context_event(stream, event);
	end_chunk_if_full(stream);
}

static bool prepare_batch(struct nrm_writer *writer, struct nrm_chunker *chunker)
{
	if (!chunker->begun)
		chunker->begun = nrm_now();
	if (!chunker->predictor) {
		chunker->predictor = take_predictor(writer);
		if (!chunker->predictor)
			return false;
		writer->busy_streams++;
	}
	for (unsigned int i = NRM_SECTION_FLOW; i <= NRM_SECTION_DELTAS; i++)
		if (!nrm_bytes_reserve(&chunker->sections[i], NRM_BATCH_ROOM))
			return false;
	return true;
}

struct nrm_consumed nrm_chunks_records(struct nrm_stream *stream, uint64_t time,
				       const uint8_t *records, size_t size, uint64_t most)
{
	struct nrm_chunker *chunker = &stream->chunker;
	struct nrm_writer *writer = stream->writer;

	if (!prepare_batch(writer, chunker)) {
		nrm_sink_fail(writer->sink, nrm_error_no_memory());
		return nrm_writer_count_records(writer, records, size, most);
	}
	if (time != chunker->time)
		end_run(chunker);
	chunker->time = time;
	size_t blocks_before = chunker->sections[NRM_SECTION_FLOW].size;
	struct nrm_consumed batch = writer->encode(&(struct nrm_encoding){
		.summaries = writer->summaries,
		.predictor = chunker->predictor,
		.records = records,
		.size = size,
		.max_instructions = most,
		.has_values = writer->has_values,
		.sections = chunker->sections,
	});

	chunker->run_blocks += chunker->sections[NRM_SECTION_FLOW].size - blocks_before;
	chunker->run_instructions += batch.instructions;
	nrm_context_records(stream, records, batch.bytes);
	end_chunk_if_full(stream);
	return batch;
}
