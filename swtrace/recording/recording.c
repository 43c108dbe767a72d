// SPDX-License-Identifier: MIT
#include "swtrace/recording/recording.h"

#include <stdatomic.h>
#include <string.h>

#include "swtrace/images/images.h"
#include "swtrace/system/caches.h"
#include "swtrace/system/process.h"
#include "swtrace/recording/window.h"

#define FLUSH_INTERVAL (G_TIME_SPAN_SECOND / 4)
#define LONGEST_UNFLUSHED_NS 750000000

struct recording {
	const struct trace_options *options;
	struct nrm_writer *writer;
	struct images *images;

	bool guest;
	bool windowed;
	GMutex window_lock; /* Held while instructions are numbered. */
	_Atomic uint64_t position;

	_Atomic uint64_t instructions, skipped, samples, gaps, track_count;

	GMutex lock; /* For what follows. */
	GHashTable *tracks; /* The latest of each thread, open or resting. */
	GHashTable *annotations; /* Streams of threads that have no track. */
	GHashTable *spaces; /* By pid. */
	GHashTable *open_tracks; /* How many, by pid. */
	GPtrArray *notices;
	GThread *flusher;
	GCond closing_changed;
	bool closing;
};

struct track {
	struct recording *recording;
	struct nrm_stream *stream;
	const struct nrm_space *space; /* The stream holds it. */
	pid_t pid;
	pid_t tid;
	char *program; /* What /proc/PID/exe named, to notice an exec while tracing was off. */
	bool resting; /* Closed, but it may be opened again. */
	bool ended; /* It exited or replaced its program. */
	bool exited;
	bool outside; /* Its last instruction was passed over. */
	uint64_t skipped; /* Not yet stated in a gap. */
};

/* So that a killed collector loses at most about a second. */
static void *flush_regularly(void *argument)
{
	struct recording *recording = argument;

	g_mutex_lock(&recording->lock);
	while (!recording->closing) {
		if (g_cond_wait_until(&recording->closing_changed, &recording->lock,
				      g_get_monotonic_time() + FLUSH_INTERVAL))
			continue;
		g_mutex_unlock(&recording->lock);
		nrm_writer_flush_until(recording->writer, nrm_now() - LONGEST_UNFLUSHED_NS);
		g_mutex_lock(&recording->lock);
	}
	g_mutex_unlock(&recording->lock);
	return NULL;
}

static void track_free(void *argument)
{
	struct track *track = argument;

	nrm_stream_close(track->stream);
	g_free(track->program);
	g_free(track);
}

/* What post needs to place the trace in its run, and to model the machine. */
static void store_setting(struct nrm_writer *writer, const struct trace_options *options)
{
	g_autofree char *caches = caches_describe();
	g_autofree char *window =
		g_strdup_printf("%" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT,
				options->skip, options->count, options->every);
	g_autofree char *intervals =
		options->intervals ? intervals_format(options->intervals) : NULL;

	nrm_define_property(writer, "caches", caches);
	nrm_define_property(writer, "window", window);
	if (intervals)
		nrm_define_property(writer, INTERVALS_PROPERTY, intervals);
}

struct nrm_error *recording_open(int fd, const struct nrm_info *info,
				 const struct trace_options *options, struct recording **ret)
{
	const struct nrm_retention retention = {
		.last_instructions = options->last,
		.last_bytes = options->buffer_mode == BUFFER_WRAP ? options->buffer_bytes : 0,
	};
	struct nrm_writer *writer;

	NRM_TRY(nrm_writer_open(fd, info, &retention, &writer));
	struct recording *recording = g_new0(struct recording, 1);

	recording->options = options;
	recording->writer = writer;
	recording->images = images_new(writer);
	recording->windowed = options->skip || options->count || options->intervals;
	if (info->capabilities & NRM_CAP_INSTRUCTIONS)
		store_setting(writer, options);
	recording->tracks = g_hash_table_new(NULL, NULL);
	recording->annotations = g_hash_table_new(NULL, NULL);
	recording->spaces =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)nrm_space_unref);
	recording->open_tracks = g_hash_table_new(NULL, NULL);
	recording->notices = g_ptr_array_new_with_free_func(g_free);
	g_mutex_init(&recording->window_lock);
	g_mutex_init(&recording->lock);
	g_cond_init(&recording->closing_changed);
	recording->flusher = g_thread_new("flusher", flush_regularly, recording);
	*ret = recording;
	return NULL;
}

static bool size_limit_reached(const struct recording *recording)
{
	const struct trace_options *options = recording->options;

	return options->buffer_mode == BUFFER_STOP && options->buffer_bytes &&
	       nrm_writer_bytes(recording->writer) >= options->buffer_bytes;
}

struct nrm_error *recording_finish(struct recording *recording)
{
	GHashTableIter tracks;
	void *track;

	g_mutex_lock(&recording->lock);
	recording->closing = true;
	g_cond_signal(&recording->closing_changed);
	g_mutex_unlock(&recording->lock);
	g_thread_join(recording->flusher);

	g_hash_table_iter_init(&tracks, recording->tracks);
	while (g_hash_table_iter_next(&tracks, NULL, &track))
		track_free(track);
	images_free(recording->images);
	struct nrm_error *error = nrm_writer_finish(recording->writer);

	g_hash_table_destroy(recording->tracks);
	g_hash_table_destroy(recording->annotations);
	g_hash_table_destroy(recording->spaces);
	g_hash_table_destroy(recording->open_tracks);
	g_ptr_array_unref(recording->notices);
	g_mutex_clear(&recording->window_lock);
	g_mutex_clear(&recording->lock);
	g_cond_clear(&recording->closing_changed);
	g_free(recording);
	return error;
}

void recording_store_names(struct recording *recording)
{
	const char *notice = images_flush(recording->images);

	if (notice)
		recording_notice(recording, "%s", notice);
}

struct nrm_error *recording_snapshot(struct recording *recording, int fd)
{
	recording_store_names(recording);
	return nrm_writer_snapshot(recording->writer, fd);
}

const struct trace_options *recording_options(const struct recording *recording)
{
	return recording->options;
}

struct nrm_writer *recording_writer(struct recording *recording)
{
	return recording->writer;
}

struct images *recording_images(struct recording *recording)
{
	return recording->images;
}

struct recording_totals recording_totals(struct recording *recording)
{
	return (struct recording_totals){
		.instructions = recording->instructions,
		.skipped = recording->skipped,
		.samples = recording->samples,
		.gaps = recording->gaps,
		.bytes = nrm_writer_bytes(recording->writer),
		.tracks = recording->track_count,
	};
}

uint64_t recording_to_skip(struct recording *recording)
{
	struct stretch next = stretch_at(recording->options, recording->position);

	return next.recorded ? 0 : next.length;
}

bool recording_done(struct recording *recording)
{
	return recording_to_skip(recording) == UINT64_MAX || size_limit_reached(recording) ||
	       nrm_writer_failed(recording->writer);
}

static char *join_notices(const struct recording *recording)
{
	GString *lines = g_string_new("");

	for (unsigned int i = 0; i < recording->notices->len; i++)
		g_string_append_printf(lines, "%s\n", (char *)recording->notices->pdata[i]);
	return g_string_free(lines, false);
}

void recording_notice(struct recording *recording, const char *format, ...)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);
	va_list args;

	va_start(args, format);
	g_autofree char *text = g_strdup_vprintf(format, args);

	va_end(args);
	if (g_ptr_array_find_with_equal_func(recording->notices, text, g_str_equal, NULL))
		return;
	g_ptr_array_add(recording->notices, g_steal_pointer(&text));
	text = join_notices(recording);
	nrm_define_property(recording->writer, "notices", text);
}

char *recording_notices(struct recording *recording)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);

	return join_notices(recording);
}

static void name_from_proc(struct nrm_stream *stream, pid_t pid, pid_t tid)
{
	g_autofree char *process_name = process_thread_name(pid, pid);
	g_autofree char *thread_name = process_thread_name(pid, tid);

	if (process_name)
		nrm_stream_name(stream, process_name, thread_name);
}

/* Where argv's strings lie depends on the environment's size, which post -diff must discount. */
static void store_arguments(struct recording *recording, pid_t pid)
{
	g_autofree char *key = g_strdup_printf("arguments.%d", pid);
	g_autofree char *range = process_argument_range(pid);

	if (range)
		nrm_define_property(recording->writer, key, range);
}

void recording_annotate(struct recording *recording, pid_t pid, pid_t tid,
			const struct nrm_event *event)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);
	struct nrm_stream *stream =
		g_hash_table_lookup(recording->annotations, GINT_TO_POINTER(tid));

	/* Not the thread's own stream, whose engine may still be adding earlier events. */
	if (!stream) {
		stream = nrm_stream_open(recording->writer, pid, tid);
		if (!recording->guest)
			name_from_proc(stream, pid, tid);
		g_hash_table_insert(recording->annotations, GINT_TO_POINTER(tid), stream);
	}
	nrm_stream_event(stream, event);
}

void recording_use_guest(struct recording *recording)
{
	recording->guest = true;
}

static struct nrm_space *space_of(const struct recording *recording, pid_t pid)
{
	return g_hash_table_lookup(recording->spaces, GINT_TO_POINTER(pid));
}

void recording_exec(struct recording *recording, pid_t pid)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);

	g_hash_table_insert(recording->spaces, GINT_TO_POINTER(pid),
			    nrm_space_new(recording->writer, NULL));
}

void recording_fork(struct recording *recording, pid_t parent, pid_t child, bool shares_memory)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);
	struct nrm_space *space = space_of(recording, parent);

	g_hash_table_insert(recording->spaces, GINT_TO_POINTER(child),
			    space && !shares_memory ? nrm_space_new(recording->writer, space)
						    : nrm_space_ref(space));
}

uint32_t recording_home(struct recording *recording, pid_t pid, uint32_t mapping, uint64_t *shift)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);

	return nrm_space_home(recording->writer, space_of(recording, pid), mapping, shift);
}

uint32_t recording_define_block(struct recording *recording, pid_t pid,
				const struct nrm_block *block)
{
	bool is_new;

	g_mutex_lock(&recording->lock);
	uint32_t token =
		nrm_define_block_in(recording->writer, space_of(recording, pid), block, &is_new);

	g_mutex_unlock(&recording->lock);
	for (uint32_t i = 0; is_new && block->mapping && i < block->insn_count; i++)
		images_name(recording->images, block->mapping, block->insns[i].address);
	return token;
}

/* Returns how many the process has now. */
static int count_open_tracks(struct recording *recording, pid_t pid, int change)
{
	void *key = GINT_TO_POINTER(pid);
	int count = GPOINTER_TO_INT(g_hash_table_lookup(recording->open_tracks, key)) + change;

	if (count)
		g_hash_table_insert(recording->open_tracks, key, GINT_TO_POINTER(count));
	else
		g_hash_table_remove(recording->open_tracks, key);
	return count;
}

struct track *track_open(struct recording *recording, pid_t pid, pid_t tid)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/task/%d/exe", pid, tid);
	g_autofree char *program = recording->guest ? NULL : g_file_read_link(link, NULL);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);
	struct track *track = g_hash_table_lookup(recording->tracks, GINT_TO_POINTER(tid));

	count_open_tracks(recording, pid, 1);
	if (track && track->resting && track->pid == pid &&
	    track->space == space_of(recording, pid) &&
	    (!program || !g_strcmp0(program, track->program))) {
		track->resting = false;
		track_gap(track, 0, NRM_GAP_OFF, 0, NULL);
		return track;
	}
	if (track && track->resting)
		track_free(track);
	track = g_new(struct track, 1);
	*track = (struct track){
		.recording = recording,
		.stream = nrm_stream_open_in(recording->writer, pid, tid, space_of(recording, pid)),
		.space = space_of(recording, pid),
		.pid = pid,
		.tid = tid,
		.program = g_steal_pointer(&program),
		.outside = recording_to_skip(recording),
	};
	if (!recording->guest)
		name_from_proc(track->stream, pid, tid);
	if (pid == tid && !recording->guest)
		store_arguments(recording, pid);
	g_hash_table_insert(recording->tracks, GINT_TO_POINTER(tid), track);
	recording->track_count++;
	return track;
}

static void state_skipped(struct track *track, uint64_t time)
{
	const struct nrm_event gap = {
		.kind = NRM_EVENT_GAP,
		.time = time,
		.gap = { NRM_GAP_SKIPPED, track->skipped },
	};

	if (track->skipped)
		nrm_stream_event(track->stream, &gap);
	track->skipped = 0;
}

void track_close(struct track *track)
{
	struct recording *recording = track->recording;

	state_skipped(track, 0);
	if (!track->ended && size_limit_reached(recording))
		track_gap(track, 0, NRM_GAP_BUFFER_FULL, 0, "the trace reached its size limit");

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);
	bool latest = g_hash_table_lookup(recording->tracks, GINT_TO_POINTER(track->tid)) == track;

	if (!count_open_tracks(recording, track->pid, -1) && track->exited)
		g_hash_table_remove(recording->spaces, GINT_TO_POINTER(track->pid));
	track->resting = latest && !track->ended;
	if (track->resting)
		return;
	if (latest)
		g_hash_table_remove(recording->tracks, GINT_TO_POINTER(track->tid));
	track_free(track);
}

void track_name(struct track *track, const char *process_name, const char *thread_name)
{
	nrm_stream_name(track->stream, process_name, thread_name);
}

static bool was_asked_for(uint64_t reason)
{
	return reason == NRM_GAP_OFF || reason == NRM_GAP_SKIPPED || reason == NRM_GAP_OVERWRITTEN;
}

void track_event(struct track *track, const struct nrm_event *event)
{
	switch (event->kind) {
	case NRM_EVENT_TRANSITION:
	case NRM_EVENT_REGISTER:
	case NRM_EVENT_RESULT:
	case NRM_EVENT_WRITTEN:
		if (track->outside)
			return;
		if (event->kind == NRM_EVENT_TRANSITION &&
		    event->signal.what == NRM_TRANSITION_SIGNAL && event->signal.mapping)
			images_name(track->recording->images, event->signal.mapping,
				    event->signal.address);
		break;
	case NRM_EVENT_OUTER_FRAME:
		state_skipped(track, event->time);
		if (event->outer.mapping)
			images_name(track->recording->images, event->outer.mapping,
				    event->outer.return_address - 1);
		break;
	case NRM_EVENT_GAP:
		if (track->outside && event->gap.reason != NRM_GAP_KILLED)
			return;
		track->recording->gaps += !was_asked_for(event->gap.reason);
		break;
	case NRM_EVENT_SAMPLE:
		track->recording->samples++;
		break;
	case NRM_EVENT_TASK:
		if (event->change.what == NRM_TASK_EXIT || event->change.what == NRM_TASK_EXEC ||
		    event->change.what == NRM_TASK_DETACH)
			state_skipped(track, event->time);
		track->exited = event->change.what == NRM_TASK_EXIT;
		track->ended = track->exited || event->change.what == NRM_TASK_EXEC;
		break;
	default:
		break;
	}
	nrm_stream_event(track->stream, event);
}

void track_change(struct track *track, uint64_t time, enum nrm_task_change what, uint64_t value,
		  const char *text)
{
	track_event(track, &(struct nrm_event){ .kind = NRM_EVENT_TASK,
						.time = time,
						.text = text,
						.change = { what, value } });
}

void track_transition(struct track *track, uint64_t time, enum nrm_transition_kind what,
		      uint64_t number, uint64_t address)
{
	track_event(track, &(struct nrm_event){ .kind = NRM_EVENT_TRANSITION,
						.time = time,
						.transition = { what, number, address } });
}

void track_gap(struct track *track, uint64_t time, enum nrm_gap_reason reason, uint64_t count,
	       const char *text)
{
	track_event(track, &(struct nrm_event){ .kind = NRM_EVENT_GAP,
						.time = time,
						.text = text,
						.gap = { reason, count } });
}

static GMutexLocker *lock_window(struct recording *recording)
{
	return recording->windowed ? g_mutex_locker_new(&recording->window_lock) : NULL;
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

	if (recording->options->no_data) {
		stored.access_count = 0;
		stored.hint.form = 0;
	}
	if (stretch.recorded) {
		state_skipped(track, time);
		if (nrm_stream_step(track->stream, time, &stored) && step->mapping)
			images_name(recording->images, step->mapping, step->address);
	}
	account(track, stretch, 1);
}

/* Takes the whole records that fit in the current stretch; returns their bytes. */
static size_t take_within_stretch(struct track *track, uint64_t time, const void *records,
				  size_t size)
{
	struct recording *recording = track->recording;
	struct stretch stretch = stretch_at(recording->options, recording->position);
	struct nrm_consumed taken;

	if (stretch.recorded && track->stream) {
		state_skipped(track, time);
		taken = nrm_stream_records(track->stream, time, records, size, stretch.length);
	} else {
		taken = nrm_writer_count_records(recording->writer, records, size, stretch.length);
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
		if (stretch.recorded) {
			uint32_t part =
				nrm_define_block_part(recording->writer, token, first, count);

			memcpy(record, &part, sizeof(part));
			take_within_stretch(track, time, record, NRM_RECORD_BYTES(part));
		} else {
			account(track, stretch, count);
		}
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
	struct recording *recording = track->recording;
	g_autoptr(GMutexLocker) locked = lock_window(recording);

	while (instructions) {
		struct stretch stretch = stretch_at(recording->options, recording->position);
		uint64_t count = MIN(instructions, stretch.length);

		if (stretch.recorded) {
			state_skipped(track, 0);
			track->outside = false;
			track_gap(track, 0, NRM_GAP_UNSTEPPABLE, count,
				  "counted, but not recorded");
			recording->position += count;
		} else {
			account(track, stretch, count);
		}
		instructions -= count;
	}
}
