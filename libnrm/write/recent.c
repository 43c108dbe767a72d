// SPDX-License-Identifier: MIT
/*
 * When only a few of the last instructions are wanted, chunks are too coarse, and coding the rest
 * is a waste. So the newest records and events wait here as they came.
 */
#include "libnrm/write/stream.h"

#define MOST_BYTES (256U << 20) /* For a task that makes events and runs hardly any code. */

/* Followed by records, or by an event, its data and its text. */
struct entry {
	uint64_t time;
	uint32_t size;
	uint32_t instructions; /* 0 for an event. */
};

/* Returns what follows it. */
static const uint8_t *oldest_entry(const struct nrm_recent *recent, struct entry *ret)
{
	memcpy(ret, recent->entries.data + recent->oldest, sizeof(*ret));
	return recent->entries.data + recent->oldest + sizeof(*ret);
}

static struct nrm_event event_at(const uint8_t *contents)
{
	struct nrm_event event;

	memcpy(&event, contents, sizeof(event));
	event.data = contents + sizeof(event);
	event.text = (const char *)event.data + nrm_event_data_size(&event);
	return event;
}

/* Overwrites the start of the oldest entry: all of an event, or some records. */
static void overwrite(struct nrm_stream *stream, struct nrm_consumed lost)
{
	struct nrm_recent *recent = &stream->recent;
	struct entry entry;
	const uint8_t *contents = oldest_entry(recent, &entry);

	/* The summary that will stand for this must come after all that has been coded. */
	if (!recent->overflowed)
		nrm_chunks_rest(stream);
	recent->overflowed = true;
	if (entry.instructions) {
		nrm_context_records(stream, contents, lost.bytes);
	} else {
		struct nrm_event event = event_at(contents);

		nrm_context_event(stream, &event);
	}
	stream->context.time = entry.time;
	stream->context.instructions += lost.instructions;
	recent->instructions -= lost.instructions;
	entry.instructions -= lost.instructions;
	entry.size -= lost.bytes;
	recent->oldest += lost.bytes + (entry.size ? 0 : sizeof(entry));
	if (entry.size)
		memcpy(recent->entries.data + recent->oldest, &entry, sizeof(entry));
}

static uint64_t excess(const struct nrm_stream *stream)
{
	uint64_t wanted = stream->writer->retention.last_instructions;

	return stream->recent.instructions > wanted ? stream->recent.instructions - wanted : 0;
}

/* Returns where the contents of a new entry go, or NULL. */
static uint8_t *make_room(struct nrm_stream *stream, size_t size)
{
	struct nrm_recent *recent = &stream->recent;
	struct nrm_bytes *entries = &recent->entries;

	if (recent->oldest > entries->size / 4 * 3) {
		entries->size -= recent->oldest;
		memmove(entries->data, entries->data + recent->oldest, entries->size);
		recent->oldest = 0;
	}
	uint8_t *room = nrm_bytes_reserve(entries, sizeof(struct entry) + size);

	if (!room)
		nrm_sink_fail(stream->writer->sink, nrm_error_no_memory());
	return room ? room + sizeof(struct entry) : NULL;
}

static void add(struct nrm_stream *stream, struct entry entry)
{
	struct nrm_recent *recent = &stream->recent;

	memcpy(recent->entries.data + recent->entries.size, &entry, sizeof(entry));
	recent->entries.size += sizeof(entry) + entry.size;
	recent->instructions += entry.instructions;
	while (excess(stream) || recent->entries.size - recent->oldest > MOST_BYTES) {
		oldest_entry(recent, &entry);
		if (entry.instructions > excess(stream) &&
		    recent->entries.size - recent->oldest <= MOST_BYTES)
			break;
		overwrite(stream, (struct nrm_consumed){ entry.size, entry.instructions });
	}
}

void nrm_recent_event(struct nrm_stream *stream, const struct nrm_event *event)
{
	size_t length = event->text ? strnlen(event->text, NRM_MAX_TEXT) : 0;
	size_t data = nrm_event_data_size(event), size = sizeof(*event) + data + length + 1;
	uint8_t *to = make_room(stream, size);

	if (!to)
		return;
	to = mempcpy(to, event, sizeof(*event));
	to = data ? mempcpy(to, event->data, data) : to;
	*(char *)mempcpy(to, event->text ?: "", length) = 0;
	add(stream, (struct entry){ event->time, size, 0 });
}

struct nrm_consumed nrm_recent_records(struct nrm_stream *stream, uint64_t time,
				       const uint8_t *records, size_t size, uint64_t most)
{
	uint8_t *copy = make_room(stream, size);
	struct nrm_consumed taken = nrm_writer_count_records(
		stream->writer, copy ? memcpy(copy, records, size) : records, size, most);

	if (copy && taken.bytes)
		add(stream, (struct entry){ time, taken.bytes, taken.instructions });
	return taken;
}

void nrm_recent_drain(struct nrm_stream *stream)
{
	struct nrm_recent *recent = &stream->recent;
	struct entry entry;

	if (excess(stream)) {
		const uint8_t *records = oldest_entry(recent, &entry);
		struct nrm_consumed lost = nrm_writer_count_records(stream->writer, records,
								    entry.size, excess(stream));

		if (lost.bytes)
			overwrite(stream, lost);
	}
	if (recent->overflowed)
		nrm_context_summarise(stream, NRM_ROLE_NEW_START);
	for (; recent->oldest < recent->entries.size;
	     recent->oldest += sizeof(entry) + entry.size) {
		const uint8_t *contents = oldest_entry(recent, &entry);

		if (entry.instructions) {
			nrm_chunks_records(stream, entry.time, contents, entry.size, NRM_ALL);
		} else {
			struct nrm_event event = event_at(contents);

			nrm_chunks_event(stream, &event);
		}
	}
	nrm_bytes_free(&recent->entries);
	*recent = (struct nrm_recent){ 0 };
}
