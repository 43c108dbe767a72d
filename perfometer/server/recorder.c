// SPDX-License-Identifier: MIT
#include "perfometer/server/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libnrm/writer.h"

#define FLUSH_MS 1000

struct recorded_program {
	json_t *details;
	uint64_t start;
	struct nrm_stream *stream;
	bool too_old; /* It has said so once. */
	unsigned int program;
};

struct held_event {
	struct recorded_program *track;
	struct nrm_event event; /* Owns its text. */
};

/*
 * The header needs the time of the earliest event, and programs bring what they kept before we
 * came. So events are held until each flush, and the file is begun at the first.
 */
static struct {
	const char *path;
	char *draft;
	int fd;
	struct nrm_writer *writer;
	struct nrm_error *failure;
	uint64_t start;
	GPtrArray *tracks;
	GArray *held;
	json_t *properties; /* Yet to be written. */
	GHashTable *described_metrics;
} recording;

static uint64_t nanoseconds(double seconds)
{
	return MAX(seconds * 1e9, 1);
}

static void set_property(char *key, const char *value)
{
	json_object_set_new(recording.properties, key, wire_string(value, NRM_MAX_TEXT));
	g_free(key);
}

static struct nrm_error *begin_file(void)
{
	const struct recorded_program *first = recording.tracks->pdata[0];
	struct nrm_info info = { .capabilities = NRM_CAP_COUNTERS,
				 .engine = "perfometer",
				 .command = wire_text(first->details, "command"),
				 .start_time = first->start };

	for (unsigned int i = 0; i < recording.tracks->len; i++)
		info.start_time =
			MIN(info.start_time,
			    ((struct recorded_program *)recording.tracks->pdata[i])->start);
	info.start_realtime = g_get_real_time() * 1000 - (nrm_now() - info.start_time);
	recording.start = info.start_time;
	if (rename(recording.draft, recording.path))
		return nrm_error_os(errno, "cannot write %s", recording.path);
	return nrm_writer_open(recording.fd, &info, NULL, &recording.writer);
}

static void write_event(struct recorded_program *track, struct nrm_event *event)
{
	int pid = wire_count(track->details, "pid");

	if (!track->stream) {
		g_autofree char *key = NULL;
		char *details = wire_message_text(track->details);

		track->start = MAX(track->start, recording.start);
		track->stream = nrm_stream_open(recording.writer, pid, pid);
		nrm_stream_name(track->stream, wire_text(track->details, "name"),
				wire_text(track->details, "name"));
		key = g_strdup_printf(PROPERTY_DETAILS, pid, track->start);
		nrm_define_property(recording.writer, key, details);
		free(details);
	}
	if (event->kind == NRM_EVENT_COUNTER && event->time < recording.start) {
		if (!track->too_old)
			program_note(program_find(track->program), "info",
				     "its samples from before the recording began are not in %s",
				     recording.path);
		track->too_old = true;
		return;
	}
	event->time = MAX(event->time, recording.start);
	nrm_stream_event(track->stream, event);
}

static void write_held(void)
{
	const char *key;
	json_t *value;

	if (recording.tracks->len && !recording.writer && !recording.failure)
		recording.failure = begin_file();
	for (unsigned int i = 0; i < recording.held->len; i++) {
		struct held_event *held = &g_array_index(recording.held, struct held_event, i);

		if (recording.writer)
			write_event(held->track, &held->event);
		g_free((char *)held->event.text);
	}
	g_array_set_size(recording.held, 0);
	if (!recording.writer)
		return;
	json_object_foreach(recording.properties, key, value)
		nrm_define_property(recording.writer, key, json_string_value(value));
	json_object_clear(recording.properties);
}

static gboolean flush(void *unused G_GNUC_UNUSED)
{
	static bool said_failed;

	write_held();
	if (recording.writer)
		nrm_writer_flush(recording.writer);
	if (!said_failed &&
	    (recording.failure || (recording.writer && nrm_writer_failed(recording.writer)))) {
		program_note(
			NULL, "error",
			"%s cannot be written, so recording has stopped; check that its disk has room",
			recording.path);
		said_failed = true;
	}
	return G_SOURCE_CONTINUE;
}

struct nrm_error *recorder_open(const char *path)
{
	struct stat status;

	if (!stat(path, &status) && !S_ISREG(status.st_mode))
		return nrm_error_new("%s is not a regular file; give -f the name of a file", path);
	recording.draft = g_strconcat(path, ".XXXXXX", NULL);
	recording.fd = g_mkstemp_full(recording.draft, O_RDWR | O_CLOEXEC, 0600);
	if (recording.fd < 0)
		return nrm_error_remedy(nrm_error_os(errno, "cannot write %s", path),
					"give -f a path that you can write");
	recording.path = path;
	recording.tracks = g_ptr_array_new();
	recording.held = g_array_new(false, false, sizeof(struct held_event));
	recording.properties = json_object();
	recording.described_metrics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return NULL;
}

struct nrm_error *recorder_close(void)
{
	if (!recording.path)
		return NULL;
	write_held();
	if (recording.writer)
		recording.failure = nrm_writer_finish(recording.writer);
	else
		unlink(recording.draft);
	close(recording.fd);
	return recording.failure;
}

static void hold(const struct program *program, struct nrm_event event, const char *text)
{
	struct held_event held = { program->track, event };

	if (!program->track)
		return;
	held.event.time = nanoseconds(program->last);
	held.event.text = g_strdup(text);
	g_array_append_val(recording.held, held);
}

void recorder_begin(struct program *program)
{
	if (!recording.path)
		return;
	if (!recording.tracks->len)
		g_timeout_add(FLUSH_MS, flush, NULL);
	program->track = g_new(struct recorded_program, 1);
	*program->track = (struct recorded_program){ .details = json_incref(program->details),
						     .start = nanoseconds(program->start),
						     .program = program->id };
	g_ptr_array_add(recording.tracks, program->track);
	hold(program, (struct nrm_event){ NRM_EVENT_TASK, .change.what = NRM_TASK_START }, "");
}

void recorder_metrics(const struct program *program)
{
	json_t *metric;
	size_t i;

	json_array_foreach(program->track ? program->metrics : NULL, i, metric) {
		const char *name = wire_text(metric, "name");

		if (!wire_flag(metric, "on") ||
		    !g_hash_table_add(recording.described_metrics, g_strdup(name)))
			continue;
		set_property(g_strdup_printf(PROPERTY_TITLE, name), wire_text(metric, "title"));
		set_property(g_strdup_printf(PROPERTY_UNIT, name), wire_text(metric, "unit"));
	}
}

void recorder_value(const struct program *program, const char *metric, double value)
{
	hold(program, (struct nrm_event){ NRM_EVENT_COUNTER, .counter.value = value }, metric);
}

void recorder_mark(const struct program *program, uint32_t color, const char *label)
{
	hold(program, (struct nrm_event){ NRM_EVENT_MARK, .mark.color = color }, label);
}

void recorder_gap(const struct program *program, enum nrm_gap_reason reason, uint64_t count,
		  const char *what)
{
	hold(program, (struct nrm_event){ NRM_EVENT_GAP, .gap = { reason, count } }, what);
}

void recorder_end(const struct program *program)
{
	if (program->state == PROGRAM_LOST)
		recorder_gap(program, NRM_GAP_DISCONNECTED, 0, program->remark);
	else
		hold(program, (struct nrm_event){ NRM_EVENT_TASK, .change.what = NRM_TASK_DETACH },
		     program->remark);
}
