// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "libnrm/write/stream.h"

/* Up to this many last instructions wait uncoded: see recent.c. */
#define MOST_RECENT_INSTRUCTIONS (4U << 20)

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
	stream->context.wanted = writer->calls;
	stream->chunker.chunk = (struct nrm_chunk){ .kind = NRM_CHUNK_EVENTS, .task = task };
	pthread_mutex_init(&stream->lock, NULL);

	NRM_LOCKED(&writer->streams_lock);
	stream->next = writer->streams;
	if (stream->next)
		stream->next->link = &stream->next;
	stream->link = &writer->streams;
	writer->streams = stream;
	return stream;
}

static bool holds_back(const struct nrm_stream *stream)
{
	return stream->writer->retention.last_instructions - 1 < MOST_RECENT_INSTRUCTIONS;
}

static void flush(struct nrm_stream *stream, uint64_t until)
{
	NRM_LOCKED(&stream->lock);

	if (until == UINT64_MAX)
		nrm_recent_drain(stream);
	if (stream->chunker.begun <= until)
		nrm_chunks_rest(stream);
}

void nrm_streams_flush(struct nrm_writer *writer, uint64_t until)
{
	NRM_LOCKED(&writer->streams_lock);

	for (struct nrm_stream *stream = writer->streams; stream; stream = stream->next)
		flush(stream, until);
}

void nrm_stream_close(struct nrm_stream *stream)
{
	if (!stream)
		return;
	NRM_LOCKED(&stream->writer->streams_lock);

	flush(stream, UINT64_MAX);
	if (nrm_retains(&stream->writer->retention))
		nrm_sink_submit(stream->writer->sink,
				&(struct nrm_job){ .chunk = stream->chunker.chunk,
						   .role = NRM_ROLE_TASK_END },
				stream->chunker.sections);
	*stream->link = stream->next;
	if (stream->next)
		stream->next->link = stream->link;
	pthread_mutex_destroy(&stream->lock);
	nrm_context_free(&stream->context);
	nrm_space_unref(stream->space);
	free(stream);
}

void nrm_stream_name(struct nrm_stream *stream, const char *process_name, const char *thread_name)
{
	if (!stream)
		return;
	NRM_LOCKED(&stream->lock);

	if (!stream->chunker.has_run && process_name)
		stream->chunker.program = nrm_checksum(process_name, strlen(process_name));
	nrm_define_task_names(stream->writer, stream->chunker.chunk.task, process_name,
			      thread_name);
}

static uint64_t advance_time(struct nrm_stream *stream, uint64_t time)
{
	if (time > stream->time)
		stream->time = time;
	return stream->time;
}

static void store_event(struct nrm_stream *stream, const struct nrm_event *event)
{
	struct nrm_event stamped = *event;

	stamped.time = advance_time(stream, event->time ?: nrm_now());
	if (holds_back(stream))
		nrm_recent_event(stream, &stamped);
	else
		nrm_chunks_event(stream, &stamped);
}

void nrm_stream_event(struct nrm_stream *stream, const struct nrm_event *event)
{
	if (!stream)
		return;
	NRM_LOCKED(&stream->lock);

	store_event(stream, event);
}

struct nrm_consumed nrm_stream_records(struct nrm_stream *stream, uint64_t time,
				       const void *records, size_t size, uint64_t max_instructions)
{
	struct nrm_consumed total = { 0 };

	if (!stream)
		return total;
	NRM_LOCKED(&stream->lock);

	time = advance_time(stream, time || stream->time ? time : nrm_now());
	for (bool more = size; more;) {
		size_t left = size - total.bytes;
		struct nrm_consumed batch =
			(holds_back(stream) ? nrm_recent_records : nrm_chunks_records)(
				stream, time, (const uint8_t *)records + total.bytes,
				left < NRM_BATCH_BYTES ? left : NRM_BATCH_BYTES,
				max_instructions - total.instructions);

		total.bytes += batch.bytes;
		total.instructions += batch.instructions;
		more = batch.bytes && left > NRM_BATCH_BYTES;
	}
	return total;
}

struct nrm_consumed nrm_stream_pass_records(struct nrm_stream *stream, const void *records,
					    size_t size, uint64_t max_instructions)
{
	struct nrm_consumed passed =
		nrm_writer_count_records(stream->writer, records, size, max_instructions);
	NRM_LOCKED(&stream->lock);

	nrm_recent_drain(stream);
	nrm_context_records(stream, records, passed.bytes);
	return passed;
}

void nrm_stream_pass_event(struct nrm_stream *stream, const struct nrm_event *event)
{
	if (!stream)
		return;
	NRM_LOCKED(&stream->lock);

	nrm_recent_drain(stream);
	nrm_context_event(stream, event);
}

static void collect(void *events, const struct nrm_event *event)
{
	nrm_bytes_append(events, event, sizeof(*event));
}

void nrm_stream_begin_window(struct nrm_stream *stream, const struct nrm_event *gap, bool last)
{
	struct nrm_bytes events = { 0 };

	if (!stream)
		return;
	NRM_LOCKED(&stream->lock);

	/* Storing events changes the context, so it is read first. */
	nrm_context_state(stream, gap->time, collect, &events);
	if (last && !nrm_retains(&stream->writer->retention))
		stream->context.wanted = false;
	if (gap->gap.count)
		store_event(stream, gap);
	for (size_t i = 0; i < NRM_ITEM_COUNT(events, struct nrm_event); i++)
		store_event(stream, &NRM_ITEMS(events, struct nrm_event)[i]);
	if (events.failed)
		nrm_sink_fail(stream->writer->sink, nrm_error_no_memory());
	nrm_bytes_free(&events);
}
