/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/stays.h"

#define OVERVIEW_SAMPLES (1 << 20)

static void *shard_new(void *context)
{
	const struct call_log *whole = context;
	struct call_log *log = g_new(struct call_log, 1);

	*log = (struct call_log){
		.view = whole->view,
		.segments = TABLE_NEW(struct segment),
		.overview = TABLE_NEW(struct stay),
		.overview_grain = whole->overview_grain,
		.recent = g_new(struct stay, SEGMENT_STAYS),
		.depths = TABLE_NEW(uint16_t),
		.begun = NO_CALL,
		.compressor = ZSTD_createCCtx(),
	};
	return log;
}

void call_log_free(struct call_log *log)
{
	if (!log)
		return;
	for (guint i = 0; i < log->segments->len; i++)
		g_free(g_array_index(log->segments, struct segment, i).bytes);
	ZSTD_freeCCtx(log->compressor);
	g_array_unref(log->overview);
	g_array_unref(log->segments);
	g_array_unref(log->depths);
	g_free(log->recent);
	g_free(log);
}

/* An item of the overview has its index for a length, and begins what began since the last. */
static void extend_overview(struct call_log *log)
{
	const uint64_t start = log->view->axis.from, grain = log->overview_grain;
	uint64_t index = (log->recent_from - start + grain - 1) / grain, end = log->recent_from;

	for (const struct stay *stay = log->recent; stay < log->recent + log->recent_count;
	     stay++) {
		log->begun = MIN(log->begun, (uint32_t)stay->begins);
		for (end += stay->length; start + index * grain < end;
		     index++, log->begun = NO_CALL)
			g_array_append_vals(
				log->overview,
				&(struct stay){ index, stay->node, stay->thread, log->begun }, 1);
	}
}

static void close_segment(struct call_log *log)
{
	const size_t size = log->recent_count * sizeof(struct stay),
		     room = ZSTD_compressBound(size);

	if (!size)
		return;

	struct segment segment = { log->recent_from, log->position, g_malloc(room), 0 };

	segment.size =
		ZSTD_compressCCtx(log->compressor, segment.bytes, room, log->recent, size, 1);
	if (ZSTD_isError(segment.size))
		g_error("cannot compress: %s", ZSTD_getErrorName(segment.size));
	segment.bytes = g_realloc(segment.bytes, segment.size);
	g_array_append_val(log->segments, segment);
	extend_overview(log);
	log->recent_count = 0;
	log->recent_from = log->position;
}

static uint32_t depth_of(struct call_log *log, uint32_t node)
{
	uint16_t *depth = TABLE_AT(log->depths, uint16_t, node);

	return *depth = *depth ?: nrm_replay_node(log->view->replay->core, node)->depth;
}

static void log_batch(void *shard, const struct nrm_batch *batch)
{
	struct call_log *log = shard;

	if (!batch->span_count)
		return;
	if (batch->position != log->position) {
		close_segment(log);
		log->recent_from = log->position = batch->position;
	}

	const uint32_t thread = view_thread(log->view, batch->event->task);

	const struct nrm_call_edge *edge = batch->edges, *last_edge = edge + batch->edge_count;

	for (uint32_t i = 0; i < batch->span_count; i++) {
		const struct nrm_span *span = &batch->spans[i];
		struct stay *last = &log->recent[MAX(log->recent_count, 1) - 1];
		uint32_t begins = NO_CALL;

		for (; edge < last_edge && edge->span == i; edge++)
			if (!(edge->flags & (NRM_EDGE_LEAVE | NRM_EDGE_UNDER_WAY)))
				begins = MIN(begins, depth_of(log, edge->node));
		if (begins == NO_CALL && log->recent_count && last->node == span->node &&
		    last->thread == thread && last->length < INT32_MAX) {
			last->length += span->count;
		} else {
			if (log->recent_count == SEGMENT_STAYS)
				close_segment(log);
			log->recent[log->recent_count++] =
				(struct stay){ span->count, span->node, thread, begins };
		}
		log->position += span->count;
	}
}

static void merge(void *context, void *argument)
{
	struct call_log *log = context, *shard = argument;

	close_segment(shard);
	g_array_append_vals(log->segments, shard->segments->data, shard->segments->len);
	g_array_set_size(shard->segments, 0);
	for (guint i = 0; i < shard->overview->len; i++) {
		const struct stay *stay = &g_array_index(shard->overview, struct stay, i);

		*TABLE_AT(log->overview, struct stay, stay->length) = *stay;
	}
	call_log_free(shard);
}

struct call_log *call_log_prepare(struct view *view)
{
	struct call_log *log = shard_new(&(struct call_log){
		.view = view,
		.overview_grain = (view->axis.to - view->axis.from) / OVERVIEW_SAMPLES + 1 });

	replay_add(view->replay, &(struct nrm_analysis){ .context = log,
							 .flags = NRM_ANALYSIS_STACKS,
							 .shard_new = shard_new,
							 .batch = log_batch,
							 .merge = merge });
	return log;
}

size_t segment_unpack(const struct segment *segment, struct stay ret[SEGMENT_STAYS])
{
	const size_t size =
		ZSTD_decompress(ret, SEGMENT_STAYS * sizeof(*ret), segment->bytes, segment->size);

	if (ZSTD_isError(size))
		g_error("cannot decompress: %s", ZSTD_getErrorName(size));
	return size / sizeof(*ret);
}
