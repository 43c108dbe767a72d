/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/records.h"

#include <string.h>

/* Its values, after the clock's. */
struct marker {
	uint32_t kind;
	uint64_t time;
	uint64_t values[MARKER_CALL - 1];
};

static void write_scope(struct track *track, const struct marker *marker, const GArray *frames)
{
	if (!marker->values[0]) {
		track_gap(track, marker->time, NRM_GAP_OFF, 0, "");
		return;
	}
	track_change(track, marker->time, NRM_TASK_STACK, marker->values[0], "");
	for (unsigned int i = 0; frames && i < frames->len; i++) {
		struct nrm_event event = g_array_index(frames, struct nrm_event, i);

		event.time = marker->time;
		track_event(track, &event);
	}
}

static void write_marker(struct track *track, const struct marker *marker, const GArray *frames)
{
	struct nrm_event event;

	if (marker->kind == MARKER_FUNCTION) {
		write_scope(track, marker, frames);
		return;
	}
	if (marker->kind == MARKER_CALL)
		event = event_syscall(marker->time, marker->values[0], marker->values + 1);
	else
		event = event_result(marker->time, marker->values[0], (int64_t)marker->values[1]);
	track_event(track, &event);
}

/* Returns its size, or 0 when there is no marker. The process may be writing over it. */
static size_t read_marker(const struct records *records, size_t at, struct clock_span *span,
			  struct marker *ret)
{
	uint64_t tick;

	if (records->size - at < MARKER_BYTES(MARKER_TIME))
		return 0;
	memcpy(&ret->kind, records->data + at, sizeof(ret->kind));
	if (!ret->kind || (ret->kind > MARKER_RESULT && ret->kind != MARKER_CALL) ||
	    records->size - at < MARKER_BYTES(ret->kind))
		return 0;
	memcpy(&tick, records->data + at + sizeof(ret->kind), sizeof(tick));
	ret->time = clock_time(records->clock, span, tick);
	if (ret->kind != MARKER_TIME)
		memcpy(ret->values, records->data + at + MARKER_BYTES(1),
		       (ret->kind - 1) * sizeof(tick));
	return MARKER_BYTES(ret->kind);
}

static void write_all(struct track *track, const struct records *records)
{
	struct clock_span span = { 0 };
	uint64_t time = records->time;

	for (size_t at = 0, taken; at < records->size; at += taken) {
		struct marker marker;

		taken = read_marker(records, at, &span, &marker);
		if (taken) {
			time = MAX(time, marker.time);
			if (marker.kind != MARKER_TIME)
				write_marker(track, &marker, records->outer_frames);
			continue;
		}
		taken = track_records(track, time, records->data + at, records->size - at);
		if (!taken) {
			track_gap(track, time, NRM_GAP_CORRUPT_BUFFER, 0, "");
			return;
		}
	}
}

static void write_and_free(struct track *track, void *context)
{
	g_autofree struct records *records = context;

	write_all(track, records);
	g_clear_pointer(&records->outer_frames, g_array_unref);
	g_clear_pointer(&records->buffer, arena_release);
}

void records_send(struct outlet *outlet, const struct records *records)
{
	if (records->outer_frames)
		g_array_ref(records->outer_frames);
	clock_extend(records->clock);
	outlet_work(outlet, records->size, write_and_free, g_memdup2(records, sizeof(*records)));
}
