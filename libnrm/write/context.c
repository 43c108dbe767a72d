// SPDX-License-Identifier: MIT
#include "libnrm/encode_loop.h"
#include "libnrm/write/stream.h"

static void add_outer_frame(struct nrm_stream *stream, const struct nrm_event *event)
{
	bool returns = event->outer.flags & NRM_FRAME_RETURN;
	bool on_stack = stream->writer->arch == NRM_ARCH_X86_64 && event->outer.stack_pointer;
	uint64_t shift;
	uint32_t home = nrm_space_home(stream->writer, stream->space, event->outer.mapping, &shift);

	if (!event->outer.depth)
		nrm_call_stack_clear(&stream->context.calls);
	if (event->outer.flags & NRM_FRAME_KERNEL)
		return;
	nrm_call_stack_push(&stream->context.calls,
			    (struct nrm_open_call){
				    { event->outer.return_address - (returns ? shift : 0), home },
				    returns && on_stack ? event->outer.stack_pointer - 8 : 0,
				    !returns,
			    });
}

void nrm_context_event(struct nrm_stream *stream, const struct nrm_event *event)
{
	struct nrm_context *context = &stream->context;

	if (!context->wanted)
		return;
	if (event->kind == NRM_EVENT_OUTER_FRAME)
		add_outer_frame(stream, event);
	else
		nrm_call_stack_event(&context->calls, event);
	if (nrm_retains(&stream->writer->retention) && !nrm_history_add(&context->history, event))
		nrm_sink_fail(stream->writer->sink, nrm_error_no_memory());
}

void nrm_context_records(struct nrm_stream *stream, const uint8_t *records, size_t size)
{
	struct nrm_call_stack *calls = &stream->context.calls;

	if (!stream->context.wanted)
		return;
	for (const uint8_t *end = records + size; end - records >= 4;) {
		uint32_t token = nrm_record_token(records);
		const struct nrm_block_calls *block = stream->writer->calls[NRM_TOKEN_ID(token)];

		/* The traced program may have changed the record since it was checked. */
		if (!block || stream->writer->summaries[NRM_TOKEN_ID(token)].token != token ||
		    NRM_RECORD_BYTES(token) > (size_t)(end - records))
			return;
		if (block->count || calls->pending)
			nrm_call_stack_run(calls, block, records + sizeof(token));
		else if (!block->in_kernel)
			calls->home = block->start.home;
		records += NRM_RECORD_BYTES(token);
	}
}

void nrm_context_state(struct nrm_stream *stream, uint64_t time, nrm_event_fn *take, void *context)
{
	struct nrm_call_stack *calls = &stream->context.calls;

	nrm_call_stack_settle(calls);
	for (size_t depth = 0; depth < nrm_call_stack_depth(calls); depth++) {
		struct nrm_event event = nrm_call_stack_frame(calls, depth);
		struct nrm_placement placed =
			nrm_space_placement(stream->writer, stream->space, event.outer.mapping);

		event.time = time;
		event.outer.mapping = placed.mapping;
		if (event.outer.flags & NRM_FRAME_RETURN)
			event.outer.return_address += placed.shift;
		take(context, &event);
	}
}

struct summary {
	struct nrm_chunk chunk;
	struct nrm_bytes sections[NRM_SECTION_COUNT];
};

static void add_to_summary(void *context, const struct nrm_event *event)
{
	struct summary *summary = context;

	if (!summary->sections[NRM_SECTION_MAIN].size)
		summary->chunk.first_time = summary->chunk.last_time = event->time;
	nrm_event_store(summary->sections, event, summary->chunk.last_time);
	summary->chunk.last_time = event->time;
}

void nrm_context_summarise(struct nrm_stream *stream, enum nrm_role role)
{
	const struct nrm_context *context = &stream->context;
	const struct nrm_event *events = NRM_ITEMS(context->history.events, struct nrm_event);
	struct summary summary = { .chunk = { .kind = NRM_CHUNK_EVENTS,
					      .task = stream->chunker.chunk.task } };

	for (size_t i = 0; i < NRM_ITEM_COUNT(context->history.events, struct nrm_event); i++)
		if (events[i].kind)
			add_to_summary(&summary, &events[i]);
	add_to_summary(&summary, &(struct nrm_event){
					 .kind = NRM_EVENT_GAP,
					 .time = context->time,
					 .gap = { NRM_GAP_OVERWRITTEN, context->instructions } });
	nrm_context_state(stream, context->time, add_to_summary, &summary);
	nrm_sink_submit(stream->writer->sink,
			&(struct nrm_job){ .chunk = summary.chunk, .role = role },
			summary.sections);
	nrm_sections_free(summary.sections);
}

void nrm_context_free(struct nrm_context *context)
{
	nrm_call_stack_clear(&context->calls);
	nrm_history_free(&context->history);
}
