// SPDX-License-Identifier: MIT
/* Numbers the instructions of all tracks, and stores those that lie in a window. */
#include "swtrace/recording/internal.h"
#include "swtrace/recording/window.h"

static GMutexLocker *lock_window(struct recording *recording)
{
	return recording->windowed ? g_mutex_locker_new(&recording->window_lock) : NULL;
}

static void enter_window(struct track *track, uint64_t time, struct stretch stretch)
{
	const struct trace_options *options = track->recording->options;
	const struct nrm_event gap = {
		.kind = NRM_EVENT_GAP,
		.time = time,
		.gap = { NRM_GAP_SKIPPED, track->skipped },
	};

	if (!track->outside)
		return;
	nrm_stream_begin_window(track->stream, &gap,
				stretch.length == UINT64_MAX ||
					!(options->every || options->intervals));
	track->skipped = 0;
	track->outside = false;
}

/* Numbers instructions that lie within one stretch. */
static void account(struct track *track, struct stretch stretch, uint64_t instructions)
{
	struct recording *recording = track->recording;

	if (!instructions)
		return;
	track->outside = !stretch.recorded;
	if (recording->windowed)
		recording->position += instructions;
	if (stretch.recorded) {
		recording->instructions += instructions;
	} else if (stretch.length != UINT64_MAX) {
		recording->skipped += instructions;
		track->skipped += instructions;
	}
}

void track_step(struct track *track, uint64_t time, const struct nrm_step *step)
{
	struct recording *recording = track->recording;
	g_autoptr(GMutexLocker) locked = lock_window(recording);
	struct stretch stretch = stretch_at(recording->options, recording->position);
	struct nrm_step stored = *step;
	bool is_new = false;

	if (recording->options->no_data) {
		stored.access_count = 0;
		stored.hint.form = 0;
	}
	if (stretch.recorded) {
		enter_window(track, time, stretch);
		is_new = nrm_stream_step(track->stream, time, &stored);
	} else if (stretch.length != UINT64_MAX) {
		is_new = nrm_stream_pass_step(track->stream, &stored);
	}
	if (is_new && step->mapping)
		images_name(recording->images, step->mapping, step->address);
	account(track, stretch, 1);
}

static bool starts_with_record(const struct recording *recording, const void *records, size_t size)
{
	return nrm_writer_count_records(recording->writer, records, size, NRM_MAX_BLOCK_INSNS)
		.bytes;
}

/* Takes the whole records that fit in the current stretch; returns their bytes. */
static size_t take_within_stretch(struct track *track, uint64_t time, const void *records,
				  size_t size)
{
	struct recording *recording = track->recording;
	struct stretch stretch = stretch_at(recording->options, recording->position);
	struct nrm_consumed taken;

	if (!track->stream || (!stretch.recorded && stretch.length == UINT64_MAX)) {
		taken = nrm_writer_count_records(recording->writer, records, size, stretch.length);
	} else if (stretch.recorded) {
		if (track->outside && starts_with_record(recording, records, size))
			enter_window(track, time, stretch);
		taken = nrm_stream_records(track->stream, time, records, size, stretch.length);
	} else {
		taken = nrm_stream_pass_records(track->stream, records, size, stretch.length);
	}
	account(track, stretch, taken.instructions);
	return taken.bytes;
}

/* Takes one record in parts, because a window starts or ends inside it; returns its bytes. */
static size_t take_split_record(struct track *track, uint64_t time, const uint8_t *records,
				size_t size)
{
	struct recording *recording = track->recording;
	uint8_t record[NRM_RECORD_BYTES(NRM_MAX_BLOCK_VALUES)];
	uint32_t token;

	if (!recording->windowed || size < sizeof(token))
		return 0;
	memcpy(record, records, MIN(size, sizeof(record)));
	memcpy(&token, record, sizeof(token));
	uint32_t insns = nrm_writer_block_insns(recording->writer, token);

	if (!insns || NRM_RECORD_BYTES(token) > size)
		return 0;
	for (uint32_t first = 0, count; first < insns; first += count) {
		struct stretch stretch = stretch_at(recording->options, recording->position);

		count = MIN(insns - first, stretch.length);
		uint32_t part = nrm_define_block_part(recording->writer, token, first, count);

		memcpy(record, &part, sizeof(part));
		take_within_stretch(track, time, record, NRM_RECORD_BYTES(part));
	}
	return NRM_RECORD_BYTES(token);
}

size_t track_records(struct track *track, uint64_t time, const void *records, size_t size)
{
	g_autoptr(GMutexLocker) locked = lock_window(track->recording);
	const uint8_t *bytes = records;
	size_t taken = 0, split;

	do {
		taken += take_within_stretch(track, time, bytes + taken, size - taken);
		split = take_split_record(track, time, bytes + taken, size - taken);
		taken += split;
	} while (split && taken < size);
	return taken;
}

void track_counted(struct track *track, uint64_t instructions)
{
	static const struct nrm_event unseen = { .kind = NRM_EVENT_GAP,
						 .gap = { NRM_GAP_SKIPPED } };
	struct recording *recording = track->recording;
	g_autoptr(GMutexLocker) locked = lock_window(recording);

	while (instructions) {
		struct stretch stretch = stretch_at(recording->options, recording->position);
		uint64_t count = MIN(instructions, stretch.length);

		if (stretch.recorded) {
			track_state_skipped(track, 0);
			track->outside = false;
			track_gap(track, 0, NRM_GAP_UNSTEPPABLE, count,
				  "counted, but not recorded");
			recording->position += count;
		} else {
			nrm_stream_pass_event(track->stream, &unseen);
			account(track, stretch, count);
		}
		instructions -= count;
	}
}
