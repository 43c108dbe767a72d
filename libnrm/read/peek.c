// SPDX-License-Identifier: MIT
#include "libnrm/read/peek.h"

#include "libnrm/read/blocks.h"
#include "libnrm/read/decoder.h"

static const struct nrm_chunk *chunk_after(const struct nrm_trace *trace,
					   const struct nrm_chunk *chunk)
{
	size_t count, low = 0;
	const struct nrm_chunk *const *chunks = nrm_trace_chunks(trace, chunk->task, &count);

	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (nrm_earlier(chunk->first_time, chunk, chunks[middle]->first_time,
				chunks[middle]))
			high = middle;
		else
			low = middle + 1;
	}
	return low < count ? chunks[low] : NULL;
}

/* Nothing is predicted at a chunk's start, so its first block is its first miss. */
static bool open_chunk(struct nrm_peek *peek, const struct nrm_trace *trace)
{
	const struct nrm_bytes *sections = peek->unpacker.sections;

	peek->unpacker.unwanted =
		~(1U << NRM_SECTION_MAIN | 1U << NRM_SECTION_TIMES | 1U << NRM_SECTION_MISSES);
	peek->event.time = peek->chunk->first_time;
	enum nrm_chunk_state state =
		nrm_source_unpack(&trace->source, peek->chunk, &peek->unpacker);

	if (!nrm_chunk_is_usable(state))
		return false;
	peek->events = nrm_events_over(&sections[NRM_SECTION_MAIN], &sections[NRM_SECTION_TIMES]);
	peek->first_block = nrm_load32(sections[NRM_SECTION_MISSES].data);
	peek->block = &peek->first_block;
	return true;
}

static const struct nrm_event *damaged(struct nrm_peek *peek)
{
	peek->events = (struct nrm_event_input){ 0 };
	peek->event = (struct nrm_event){
		.kind = NRM_EVENT_GAP,
		.task = peek->event.task,
		.time = peek->chunk->first_time,
		.text = "",
		.gap = { NRM_GAP_DAMAGED, peek->chunk->instructions },
	};
	return &peek->event;
}

const struct nrm_event *nrm_peek_next(struct nrm_peek *peek, const struct nrm_trace *trace)
{
	struct nrm_event *event = &peek->event;

	if (!nrm_input_more(&peek->events.events)) {
		peek->chunk = chunk_after(trace, peek->chunk);
		if (!peek->chunk)
			return NULL;
		if (!open_chunk(peek, trace))
			return damaged(peek);
	}
	nrm_event_load(&peek->events, event);
	if (peek->events.events.failed || !nrm_event_in_range(&trace->dictionary.info, event))
		return damaged(peek);
	if (event->kind != NRM_EVENT_RUN)
		return event;
	event->run.blocks = peek->block;
	event->run.values = NULL;
	event->run.first = 0;
	return nrm_blocks_get(&trace->dictionary, *peek->block) ? event : damaged(peek);
}
