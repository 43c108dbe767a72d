// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "libnrm/write/internal.h"

/*
 * Chunk sizes, as decoded. A reader holds one chunk of each thread that was busy at the same time,
 * so those threads share a budget.
 */
#define LARGEST_CHUNK (7U << 20)
#define SMALLEST_CHUNK (128U << 10)
#define SHARED_BUDGET (64U << 20)
#define MOST_ALIKE_CHUNKS 256
/* Larger accesses, such as those of `rep`, carry their size as a value. */
#define LARGEST_FIXED_ACCESS 64

_Static_assert((LARGEST_CHUNK + NRM_BATCH_BYTES) / sizeof(uint32_t) <= NRM_MAX_CHUNK_BLOCKS,
	       "a chunk ends only after the batch that fills it");

struct nrm_stream {
	struct nrm_writer *writer;
	struct nrm_space *space;
	struct nrm_stream *next, **link;
	pthread_mutex_t lock;
	struct nrm_chunk chunk;
	struct nrm_bytes sections[NRM_SECTION_COUNT];
	struct nrm_predictor *predictor; /* Set while the stream is busy. */
	uint64_t begun; /* When the chunk was, by the collector's clock; 0 while it is empty. */
	uint64_t program; /* A checksum of its name and its first block. */
	bool has_run;
	uint64_t full_chunks;
	size_t flushed; /* Decoded bytes since the last full chunk, in chunks that were cut short.
			 */
	uint64_t time; /* The latest. */
	uint64_t run_blocks, run_instructions; /* Of the run that is still growing. */
};

struct nrm_stream *nrm_stream_open(struct nrm_writer *writer, int32_t pid, int32_t tid)
{
	return nrm_stream_open_in(writer, pid, tid, NULL);
}

struct nrm_stream *nrm_stream_open_in(struct nrm_writer *writer, int32_t pid, int32_t tid,
				      struct nrm_space *space)
{
	uint32_t task = nrm_define_task(writer, pid, tid, nrm_space_id(space));
	struct nrm_stream *stream = task ? calloc(1, sizeof(*stream)) : NULL;

	if (!stream) {
		nrm_sink_fail(writer->sink, nrm_error_no_memory());
		return NULL;
	}
	stream->writer = writer;
	stream->space = nrm_space_ref(space);
	stream->chunk = (struct nrm_chunk){ .kind = NRM_CHUNK_EVENTS, .task = task };
	pthread_mutex_init(&stream->lock, NULL);

	NRM_LOCKED(&writer->streams_lock);
	stream->next = writer->streams;
	if (stream->next)
		stream->next->link = &stream->next;
	stream->link = &writer->streams;
	writer->streams = stream;
	return stream;
}

/* Takes the stream's time for a new event, and returns how long ago the chunk's last one was. */
static uint64_t elapse(struct nrm_stream *stream)
{
	if (!stream->begun)
		stream->begun = nrm_now();
	if (!stream->sections[NRM_SECTION_MAIN].size)
		stream->chunk.first_time = stream->chunk.last_time = stream->time;
	uint64_t elapsed = stream->time - stream->chunk.last_time;

	stream->chunk.last_time = stream->time;
	return elapsed;
}

static void end_run(struct nrm_stream *stream)
{
	if (!stream->run_blocks)
		return;
	nrm_run_store(stream->sections, elapse(stream), stream->run_blocks,
		      stream->run_instructions);
	stream->chunk.instructions += stream->run_instructions;
	stream->run_blocks = stream->run_instructions = 0;
}

/* The same for the chunks that stand at the same place in two runs of a program. */
static uint64_t likeness_of(struct nrm_stream *stream)
{
	const struct nrm_bytes *misses = &stream->sections[NRM_SECTION_MISSES];

	if (!misses->size || stream->full_chunks >= MOST_ALIKE_CHUNKS)
		return 0;
	if (!stream->has_run)
		stream->program ^= (uint64_t)nrm_load32(misses->data) << 32;
	stream->has_run = true;
	return stream->program + 2 * stream->full_chunks + !!stream->flushed;
}

static size_t decoded_bytes(const struct nrm_stream *stream)
{
	return stream->sections[NRM_SECTION_MAIN].size * 8 +
	       stream->sections[NRM_SECTION_FLOW].size * sizeof(uint32_t) +
	       stream->sections[NRM_SECTION_SIZES].size * sizeof(uint64_t);
}

static void end_chunk(struct nrm_stream *stream)
{
	end_run(stream);
	if (!stream->sections[NRM_SECTION_MAIN].size && !stream->sections[NRM_SECTION_MAIN].failed)
		return;
	/* A file that is cut anywhere then holds the definitions of all its events. */
	nrm_definitions_flush(stream->writer);
	nrm_sink_submit(stream->writer->sink, &stream->chunk, likeness_of(stream),
			stream->sections);
	stream->chunk.instructions = stream->begun = 0;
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

static void rest(struct nrm_stream *stream, uint64_t until)
{
	NRM_LOCKED(&stream->lock);
	size_t decoded = decoded_bytes(stream);

	if (stream->begun > until)
		return;
	end_chunk(stream);
	stream->flushed += decoded;
	nrm_sections_free(stream->sections);
	if (stream->predictor)
		stream->writer->busy_streams--;
	return_predictor(stream->writer, stream->predictor);
	stream->predictor = NULL;
}

/* A flush does not move the later ends, so that the chunks of two runs stay alike. */
static void end_chunk_if_full(struct nrm_stream *stream)
{
	size_t decoded = decoded_bytes(stream);

	if (decoded < SMALLEST_CHUNK || (stream->flushed + decoded < LARGEST_CHUNK &&
					 decoded * stream->writer->busy_streams < SHARED_BUDGET))
		return;
	end_chunk(stream);
	stream->full_chunks++;
	stream->flushed = 0;
	if (stream->predictor)
		memset(stream->predictor, 0, sizeof(*stream->predictor));
}

void nrm_streams_flush(struct nrm_writer *writer, uint64_t until)
{
	NRM_LOCKED(&writer->streams_lock);

	for (struct nrm_stream *stream = writer->streams; stream; stream = stream->next)
		rest(stream, until);
}

void nrm_stream_close(struct nrm_stream *stream)
{
	if (!stream)
		return;
	NRM_LOCKED(&stream->writer->streams_lock);

	rest(stream, UINT64_MAX);
	*stream->link = stream->next;
	if (stream->next)
		stream->next->link = stream->link;
	pthread_mutex_destroy(&stream->lock);
	nrm_space_unref(stream->space);
	free(stream);
}

void nrm_stream_name(struct nrm_stream *stream, const char *process_name, const char *thread_name)
{
	if (!stream)
		return;
	NRM_LOCKED(&stream->lock);

	if (!stream->has_run && process_name)
		stream->program = nrm_checksum(process_name, strlen(process_name));
	nrm_define_task_names(stream->writer, stream->chunk.task, process_name, thread_name);
}

/* Time never runs backward within a stream: the reader's merge depends on that. */
static void advance_time(struct nrm_stream *stream, uint64_t time)
{
	if (time <= stream->time)
		return;
	end_run(stream);
	stream->time = time;
}

void nrm_stream_event(struct nrm_stream *stream, const struct nrm_event *event)
{
	if (!stream)
		return;
	struct nrm_event stamped = *event;
	NRM_LOCKED(&stream->lock);

	end_run(stream);
	advance_time(stream, event->time ?: nrm_now());
	stamped.time = stream->time;
	nrm_event_store(stream->sections, &stamped, stream->time - elapse(stream));
	end_chunk_if_full(stream);
}

static bool prepare_batch(struct nrm_stream *stream)
{
	if (!stream->begun)
		stream->begun = nrm_now();
	if (!stream->predictor) {
		stream->predictor = take_predictor(stream->writer);
		if (!stream->predictor)
			return false;
		stream->writer->busy_streams++;
	}
	for (unsigned int i = NRM_SECTION_FLOW; i <= NRM_SECTION_DELTAS; i++)
		if (!nrm_bytes_reserve(&stream->sections[i], NRM_BATCH_ROOM))
			return false;
	return true;
}

static struct nrm_consumed encode_batch(struct nrm_stream *stream, const uint8_t *records,
					size_t size, uint64_t max_instructions)
{
	struct nrm_writer *writer = stream->writer;

	if (!prepare_batch(stream)) {
		nrm_sink_fail(writer->sink, nrm_error_no_memory());
		return nrm_writer_count_records(writer, records, size, max_instructions);
	}
	size_t blocks_before = stream->sections[NRM_SECTION_FLOW].size;
	struct nrm_consumed batch = writer->encode(&(struct nrm_batch){
		.summaries = writer->summaries,
		.predictor = stream->predictor,
		.records = records,
		.size = size < NRM_BATCH_BYTES ? size : NRM_BATCH_BYTES,
		.max_instructions = max_instructions,
		.has_values = writer->has_values,
		.sections = stream->sections,
	});

	stream->run_blocks += stream->sections[NRM_SECTION_FLOW].size - blocks_before;
	stream->run_instructions += batch.instructions;
	end_chunk_if_full(stream);
	return batch;
}

struct nrm_consumed nrm_stream_records(struct nrm_stream *stream, uint64_t time,
				       const void *records, size_t size, uint64_t max_instructions)
{
	struct nrm_consumed total = { 0 };

	if (!stream)
		return total;
	NRM_LOCKED(&stream->lock);

	advance_time(stream, time || stream->time ? time : nrm_now());
	while (total.bytes < size) {
		struct nrm_consumed batch =
			encode_batch(stream, (const uint8_t *)records + total.bytes,
				     size - total.bytes, max_instructions - total.instructions);

		if (!batch.bytes)
			break;
		total.bytes += batch.bytes;
		total.instructions += batch.instructions;
	}
	return total;
}

/* Appends the access's values at *value_count, and returns the operand that describes it. */
static struct nrm_operand describe_access(const struct nrm_access *access, uint64_t *values,
					  uint32_t *value_count)
{
	struct nrm_operand operand = {
		.size = access->size,
		.flags = access->write ? NRM_OPERAND_WRITE : 0,
		.segment = NRM_NO_VALUE,
		.base = *value_count,
		.index = NRM_NO_VALUE,
		.extra = NRM_NO_VALUE,
	};

	values[(*value_count)++] = access->address;
	if (access->size > LARGEST_FIXED_ACCESS) {
		operand.form = NRM_OPERAND_RANGE;
		operand.size = 1;
		operand.extra = *value_count;
		values[(*value_count)++] = access->address + access->size;
	}
	return operand;
}

bool nrm_stream_step(struct nrm_stream *stream, uint64_t time, const struct nrm_step *step)
{
	struct nrm_operand operands[NRM_MAX_INSN_ACCESSES];
	uint64_t record[1 + 2 * NRM_MAX_INSN_ACCESSES]; /* The token is the first word's end. */
	struct nrm_insn insn = { .address = step->address };
	struct nrm_block block = {
		.mapping = step->mapping,
		.generation = step->generation,
		.flags = step->flags,
		.insn_count = 1,
		.insns = &insn,
		.operands = operands,
	};
	bool is_new;

	if (!stream)
		return false;
	insn.length = step->length < NRM_MAX_INSN_BYTES ? step->length : NRM_MAX_INSN_BYTES;
	memcpy(insn.bytes, step->bytes, insn.length);
	for (uint32_t i = 0; i < step->access_count && i < NRM_MAX_INSN_ACCESSES; i++)
		if (step->accesses[i].size)
			operands[block.operand_count++] =
				describe_access(&step->accesses[i], record + 1, &block.value_count);
	if (step->hint.form && block.operand_count < NRM_MAX_INSN_ACCESSES) {
		const struct nrm_access hinted = { step->hint.address, 1, step->hint.write };

		operands[block.operand_count] =
			describe_access(&hinted, record + 1, &block.value_count);
		operands[block.operand_count++].form = step->hint.form;
	}
	insn.operand_count = block.operand_count;

	uint32_t token = nrm_define_block_in(stream->writer, stream->space, &block, &is_new);
	uint8_t *start = (uint8_t *)(record + 1) - sizeof(token);

	memcpy(start, &token, sizeof(token));
	nrm_stream_records(stream, time, start, NRM_RECORD_BYTES(token), NRM_ALL);
	return is_new;
}
