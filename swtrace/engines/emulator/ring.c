/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/ring.h"

#include <string.h>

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

bool qemu_ring_event(struct qemu_ring *ring, const struct qemu_marker *marker, const char *text,
		     struct nrm_event *ret)
{
	*ret = (struct nrm_event){ .kind = marker->event_kind, .time = ring->time, .text = text };
	memcpy(ret->numbers, marker->numbers, sizeof(marker->numbers));
	if (ret->kind == NRM_EVENT_TRANSITION && ret->signal.what == NRM_TRANSITION_SIGNAL) {
		ret->signal.length = MIN(ret->signal.length, NRM_MAX_INSN_BYTES);
		ret->signal.mapping =
			ring->track ? qemu_code_mapping(ring->code, ring->pid, ret->signal.mapping)
				    : 0;
	}
	if (ret->kind == NRM_EVENT_OUTER_FRAME) {
		ret->outer.mapping =
			ring->track ? qemu_code_mapping(ring->code, ring->pid, ret->outer.mapping)
				    : 0;
		return ret->outer.depth < NRM_MAX_STACK_DEPTH &&
		       !(ret->outer.flags & ~NRM_FRAME_RETURN);
	}
	return (ret->kind >= NRM_EVENT_TASK && ret->kind <= NRM_EVENT_TRANSITION) ||
	       ret->kind == NRM_EVENT_GAP || ret->kind == NRM_EVENT_RESULT ||
	       ret->kind == NRM_EVENT_PAGE;
}

static bool record_listed(struct qemu_ring *ring, const struct qemu_marker *marker,
			  const char *text)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct qemu_partial partial = {
		.id = marker->numbers[0],
		.insn_limit = 1,
		.listed = accesses,
		.listed_count = marker->text_bytes / sizeof(*accesses),
	};

	if (partial.listed_count > NRM_MAX_INSN_ACCESSES)
		return false;
	for (unsigned int i = 0; i < partial.listed_count; i++) {
		const char *source = text + i * sizeof(*accesses);

		memcpy(&accesses[i], source, sizeof(*accesses));
		accesses[i].write = source[offsetof(struct nrm_access, write)] != 0;
	}
	return record_slowly(ring, &partial, text);
}

static const uint8_t *segment_start(const struct qemu_ring *ring)
{
	return ring->bytes + (size_t)(ring->segment % QEMU_SEGMENTS) * QEMU_SEGMENT_BYTES;
}

static bool record_partial(struct qemu_ring *ring, const struct qemu_marker *marker,
			   const char *text)
{
	struct qemu_partial partial = {
		.id = marker->numbers[0],
		.insn_limit = marker->numbers[1],
		.value_count = marker->text_bytes / sizeof(*partial.values),
	};

	return record_slowly(ring, &partial, text);
}

static const uint8_t *take_marker(struct qemu_ring *ring, const uint8_t *at, const uint8_t *end)
{
	struct qemu_marker marker;
	char text[PATH_MAX + 1];

	memcpy(&marker, at, sizeof(marker));
	if (marker.text_bytes > PATH_MAX || sizeof(marker) + marker.text_bytes > (size_t)(end - at))
		return NULL;
	memcpy(text, at + sizeof(marker), marker.text_bytes);
	text[marker.text_bytes] = '\0';
	at += sizeof(marker) + marker.text_bytes;
	if (marker.time > ring->time) {
		uint64_t now = nrm_now();

		ring->time = MIN(marker.time, now);
	}
	switch (marker.kind) {
	case QEMU_MARKER_NEXT:
		QEMU_STORE(ring->ends->consumed_segments, ++ring->segment);
		/* A writer that waits is woken for half a ring, not for each segment. */
		if (ring->segment % (QEMU_SEGMENTS / 2) == 0)
			qemu_wake(&ring->ends->consumed_segments);
		return segment_start(ring);
	case QEMU_MARKER_PARTIAL:
		return record_partial(ring, &marker, text) ? at : NULL;
	case QEMU_MARKER_LISTED:
		return record_listed(ring, &marker, text) ? at : NULL;
	default:
		return ring->take_marker(ring, &marker, text) ? at : NULL;
	}
}

void qemu_ring_read(struct qemu_ring *ring)
{
	uint64_t head = QEMU_LOAD(ring->ends->head) - ring->ends->start;
	uint32_t first_segment = ring->segment;

	while (!ring->corrupt) {
		const uint8_t *start = segment_start(ring), *at = start + ring->offset;
		bool is_last = head / QEMU_SEGMENT_BYTES == ring->segment % QEMU_SEGMENTS;
		const uint8_t *end = is_last ? ring->bytes + head : start + QEMU_SEGMENT_BYTES;
		uint32_t token = token_at(at);

		if (is_last && at == end)
			return;
		if (at >= end || ring->segment - first_segment == QEMU_SEGMENTS)
			at = NULL;
		else if (NRM_TOKEN_ID(token))
			at = take_records(ring, token, at, end);
		else
			at = take_marker(ring, at, end);
		ring->corrupt = !at;
		if (at)
			ring->offset = at - segment_start(ring);
	}
}

void qemu_ring_read_rest(struct qemu_ring *ring, struct nrm_event *signal)
{
	const uint8_t *at = segment_start(ring) + ring->offset;
	uint64_t open_bytes = ring->ends->cursor - ring->ends->head;
	struct qemu_partial partial = {
		.id = NRM_TOKEN_ID(token_at(at)),
		.insn_limit = NRM_MAX_BLOCK_INSNS,
		.value_count = (open_bytes - TOKEN_BYTES) / sizeof(*partial.values),
		.without_last = signal, /* An illegal instruction or a trap ends its block. */
		.signal = signal,
	};

	if (!ring->corrupt && partial.id && open_bytes >= TOKEN_BYTES)
		record_slowly(ring, &partial, at + TOKEN_BYTES);
}
