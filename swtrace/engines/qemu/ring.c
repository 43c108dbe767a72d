/* SPDX-License-Identifier: MIT */
#include <string.h>

#include "swtrace/engines/qemu/qemu.h"

#define BATCH_BYTES (16 << 10)
#define TOKEN_BYTES NRM_RECORD_BYTES(0)
/* Nearly every record fits in one copy of this size. */
#define COPY_BYTES 64

static uint32_t token_at(const uint8_t *at)
{
	uint32_t token;

	memcpy(&token, at, sizeof(token));
	return token;
}

/* Passes records on under the trace's tokens. Stops at a marker or an undefined block. */
static const uint8_t *pass_records(struct qemu_ring *ring, const uint8_t *at, const uint8_t *end)
{
	uint8_t batch[BATCH_BYTES + NRM_RECORD_BYTES(NRM_MAX_BLOCK_VALUES)];
	const uint32_t *tokens = ring->code->tokens;
	size_t used = 0;

	while (used < BATCH_BYTES && at < end) {
		uint32_t source = token_at(at), token = tokens[NRM_TOKEN_ID(source)];

		if (!token || NRM_RECORD_BYTES(source) > (size_t)(end - at))
			break;
		memcpy(batch + used, &token, sizeof(token));
		memcpy(batch + used + TOKEN_BYTES, at + TOKEN_BYTES, COPY_BYTES);
		if (NRM_RECORD_BYTES(token) > TOKEN_BYTES + COPY_BYTES)
			memcpy(batch + used + TOKEN_BYTES, at + TOKEN_BYTES,
			       NRM_RECORD_BYTES(token) - TOKEN_BYTES);
		used += NRM_RECORD_BYTES(token);
		at += NRM_RECORD_BYTES(source);
	}
	if (used)
		track_records(ring->track, ring->time, batch, used);
	return at;
}

static bool record_slowly(struct qemu_ring *ring, struct qemu_partial *partial, const void *values)
{
	if (partial->value_count > NRM_MAX_BLOCK_VALUES)
		return false;
	memcpy(partial->values, values, partial->value_count * sizeof(*partial->values));
	return !ring->track ||
	       qemu_code_record(ring->code, ring->pid, ring->track, ring->time, partial);
}

/* Each of the take functions returns where to go on, or NULL for nonsense. */
static const uint8_t *take_records(struct qemu_ring *ring, uint32_t token, const uint8_t *at,
				   const uint8_t *end)
{
	uint32_t id = NRM_TOKEN_ID(token);
	struct qemu_partial partial;

	if (NRM_RECORD_BYTES(token) > (size_t)(end - at))
		return NULL;
	if (!ring->track || recording_done(ring->code->recording))
		return at + NRM_RECORD_BYTES(token);
	if (!ring->code->tokens[id])
		qemu_code_define(ring->code, ring->pid, id);
	if (ring->code->tokens[id]) {
		const uint8_t *next = pass_records(ring, at, end);

		return next > at ? next : NULL;
	}
	partial = (struct qemu_partial){ .id = id,
					 .insn_limit = NRM_MAX_BLOCK_INSNS,
					 .value_count = NRM_TOKEN_VALUES(token) };
	return record_slowly(ring, &partial, at + TOKEN_BYTES) ? at + NRM_RECORD_BYTES(token)
							       : NULL;
}

static void start_track(struct qemu_ring *ring, const char *names)
{
	char thread_name[QEMU_NAME_BYTES];

	g_strlcpy(ring->process_name, names, QEMU_NAME_BYTES);
	g_strlcpy(thread_name, names + QEMU_NAME_BYTES, QEMU_NAME_BYTES);
	ring->track = track_open(ring->code->recording, ring->pid, ring->tid);
	track_name(ring->track, ring->process_name, thread_name);
}

static bool store_event(struct qemu_ring *ring, const struct qemu_marker *marker, const char *text)
{
	struct nrm_event event = { .kind = marker->event_kind, .time = ring->time, .text = text };

	memcpy(event.numbers, marker->numbers, sizeof(marker->numbers));
	if (event.kind < NRM_EVENT_TASK ||
	    (event.kind > NRM_EVENT_TRANSITION && event.kind != NRM_EVENT_GAP))
		return false;
	if (!ring->track)
		return true;
	if (event.kind == NRM_EVENT_TASK && event.change.what == NRM_TASK_EXIT) {
		qemu_ring_close_track(ring, NRM_TASK_EXIT, event.change.value, "");
		return true;
	}
	if (event.kind == NRM_EVENT_TASK && event.change.what == NRM_TASK_NAME) {
		if (ring->tid == ring->pid)
			g_strlcpy(ring->process_name, text, QEMU_NAME_BYTES);
		track_name(ring->track, ring->process_name, text);
	}
	track_event(ring->track, &event);
	return true;
}

static const uint8_t *segment_start(const struct qemu_ring *ring)
{
	return ring->bytes + (size_t)(ring->segment % QEMU_SEGMENTS) * QEMU_SEGMENT_BYTES;
}

static const uint8_t *take_marker(struct qemu_ring *ring, uint32_t epoch, const uint8_t *at,
				  const uint8_t *end)
{
	struct qemu_partial partial = { 0 };
	struct qemu_marker marker;
	char text[PATH_MAX + 1];

	memcpy(&marker, at, sizeof(marker));
	if (marker.text_bytes > PATH_MAX || sizeof(marker) + marker.text_bytes > (size_t)(end - at))
		return NULL;
	memcpy(text, at + sizeof(marker), marker.text_bytes);
	text[marker.text_bytes] = '\0';
	at += sizeof(marker) + marker.text_bytes;
	ring->time = CLAMP(marker.time, ring->time, nrm_now());
	switch (marker.kind) {
	case QEMU_MARKER_NEXT:
		QEMU_STORE(ring->shared->consumed_segments, ++ring->segment);
		qemu_wake(&ring->shared->consumed_segments);
		return segment_start(ring);
	case QEMU_MARKER_START:
		if (marker.text_bytes != 2 * QEMU_NAME_BYTES)
			return NULL;
		if (!ring->track && epoch != QEMU_EPOCH_OFF && marker.numbers[0] == epoch)
			start_track(ring, text);
		return at;
	case QEMU_MARKER_EVENT:
		return store_event(ring, &marker, text) ? at : NULL;
	case QEMU_MARKER_PARTIAL:
		partial.id = marker.numbers[0];
		partial.insn_limit = marker.numbers[1];
		partial.value_count = marker.text_bytes / sizeof(*partial.values);
		return record_slowly(ring, &partial, text) ? at : NULL;
	default:
		return NULL;
	}
}

static void give_up(struct qemu_ring *ring)
{
	ring->corrupt = true;
	if (ring->track)
		track_gap(ring->track, 0, NRM_GAP_CORRUPT_BUFFER, 0, "");
	qemu_ring_close_track(ring, NRM_TASK_DETACH, 0, "");
}

void qemu_ring_read(struct qemu_ring *ring, uint32_t epoch)
{
	uint64_t head = QEMU_LOAD(ring->shared->head) - ring->shared->ring;
	uint32_t first_segment = ring->segment;

	while (!ring->corrupt) {
		const uint8_t *start = segment_start(ring), *at = start + ring->offset;
		bool is_last = head / QEMU_SEGMENT_BYTES == ring->segment % QEMU_SEGMENTS;
		const uint8_t *end = is_last ? ring->bytes + head : start + QEMU_SEGMENT_BYTES;
		uint32_t token = token_at(at);

		if (is_last && at == end)
			return;
		if (at >= end || ring->segment - first_segment == QEMU_SEGMENTS)
			return give_up(ring);
		at = NRM_TOKEN_ID(token) ? take_records(ring, token, at, end)
					 : take_marker(ring, epoch, at, end);
		if (!at)
			return give_up(ring);
		ring->offset = at - segment_start(ring);
	}
}

void qemu_ring_read_rest(struct qemu_ring *ring, bool killed)
{
	const uint8_t *at = segment_start(ring) + ring->offset;
	uint64_t open_bytes = ring->shared->cursor - ring->shared->head;
	struct qemu_partial partial = {
		.id = NRM_TOKEN_ID(token_at(at)),
		.insn_limit = NRM_MAX_BLOCK_INSNS,
		.value_count = (open_bytes - TOKEN_BYTES) / sizeof(*partial.values),
		.without_last = killed, /* An illegal instruction or a trap ends its block. */
	};

	if (!ring->corrupt && partial.id && open_bytes >= TOKEN_BYTES)
		record_slowly(ring, &partial, at + TOKEN_BYTES);
}

void qemu_ring_close_track(struct qemu_ring *ring, enum nrm_task_change why, uint64_t value,
			   const char *text)
{
	if (!ring->track)
		return;
	track_change(ring->track, why == NRM_TASK_DETACH ? 0 : ring->time, why, value, text);
	track_close(ring->track);
	ring->track = NULL;
}
