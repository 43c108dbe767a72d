// SPDX-License-Identifier: MIT
#include "perfometer/server/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/draft.h"
#include "libnrm/writer.h"

#define FLUSH_MS 1000
#define SUFFIX ".nrm2"

struct recorded_program {
	struct nrm_stream *stream;
	uint64_t before_boot; /* Samples that no time in the file can stand for. */
};

static struct {
	const char *path;
	char *destination, *draft;
	int fd;
	struct nrm_writer *writer;
	struct nrm_error *failure;
	GHashTable *described_metrics;
	uint64_t gaps;
} recording;

static uint64_t nanoseconds(double seconds)
{
	return MAX(seconds * 1e9 + 0.5, 1);
}

static void set_property(char *key, const char *value)
{
	nrm_define_property(recording.writer, key, value);
	g_free(key);
}

/* Renames run.nrm2 to the first of run.1.nrm2, run.2.nrm2, ... that is free. */
static struct nrm_error *set_earlier_file_aside(const char *path)
{
	const char *suffix = g_str_has_suffix(path, SUFFIX) ? SUFFIX : "";
	g_autofree char *kept = NULL;
	struct stat earlier;
	int fd = -1;

	if (stat(path, &earlier) || !earlier.st_size)
		return NULL;
	errno = EEXIST;
	for (unsigned int number = 1; fd < 0 && errno == EEXIST; number++) {
		g_free(kept);
		kept = g_strdup_printf("%.*s.%u%s", (int)(strlen(path) - strlen(suffix)), path,
				       number, suffix);
		fd = open(kept, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	}
	if (fd < 0 || close(fd) || rename(path, kept))
		return nrm_error_remedy(
			nrm_error_os(errno, "cannot set the earlier %s aside", path),
			"give -f another name");
	program_note(NULL, "info", "the earlier %s is now %s", recording.path, kept);
	return NULL;
}

/* A program that joins later may have started earlier; a reader goes by the earliest event. */
static struct nrm_error *begin_file(const struct program *first)
{
	struct nrm_info info = { .capabilities = NRM_CAP_COUNTERS,
				 .engine = "perfometer",
				 .command = wire_text(first->details, "command"),
				 .start_time = nanoseconds(first->start) };

	info.start_realtime = g_get_real_time() * 1000 - (nrm_now() - info.start_time);
	NRM_TRY(set_earlier_file_aside(recording.destination));
	if (rename(recording.draft, recording.destination))
		return nrm_error_os(errno, "cannot write %s", recording.path);
	return nrm_writer_open(recording.fd, &info, NULL, &recording.writer);
}

static gboolean flush(void *unused G_GNUC_UNUSED)
{
	static bool said_failed;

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
	if (draft_is_stream(path) || g_file_test(path, G_FILE_TEST_IS_DIR) || !strcmp(path, "-"))
		return nrm_error_new("%s is not a regular file; give -f the name of a file", path);
	recording.fd = draft_open(path, DRAFT_PRIVATE, &recording.destination, &recording.draft);
	if (recording.fd < 0)
		return nrm_error_remedy(nrm_error_os(errno, "cannot write %s", path),
					"give -f a path that you can write");
	recording.path = path;
	recording.described_metrics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_timeout_add(FLUSH_MS, flush, NULL);
	return NULL;
}

/* Whoever reads the file must learn of the programs that are not in it, or not up to its end. */
static void record_absences(void)
{
	g_autoptr(GString) notices = g_string_new(NULL);

	for (unsigned int i = 0; i < programs->len; i++) {
		const struct program *program = programs->pdata[i];
		g_autofree char *title = program_title(program);

		if (program->state == PROGRAM_RECONNECTING)
			recorder_gap(program, NRM_GAP_DISCONNECTED, 0, program->remark);
		if (!program->recorded)
			g_string_append_printf(notices, "%s%s was never reached",
					       notices->len ? "\n" : "", title);
	}
	if (notices->len)
		nrm_define_property(recording.writer, PROPERTY_NOTICES, notices->str);
	if (recording.gaps)
		program_note(NULL, "error",
			     "%s has %" G_GUINT64_FORMAT " gap%s; 'post -list' shows where",
			     recording.path, recording.gaps, recording.gaps == 1 ? "" : "s");
}

struct nrm_error *recorder_close(void)
{
	if (!recording.path)
		return NULL;
	if (recording.writer) {
		record_absences();
		recording.failure = nrm_writer_finish(recording.writer);
	} else {
		unlink(recording.draft);
	}
	close(recording.fd);
	return recording.failure;
}

static void add_event(const struct program *program, double time, struct nrm_event event,
		      const char *text)
{
	event.time = nanoseconds(time);
	event.text = text;
	if (program->recorded)
		nrm_stream_event(program->recorded->stream, &event);
}

void recorder_begin(struct program *program)
{
	const char *name = wire_text(program->details, "name");
	int pid = wire_count(program->details, "pid");
	char *details;

	if (recording.path && !recording.writer && !recording.failure)
		recording.failure = begin_file(program);
	if (!recording.writer)
		return;
	program->recorded = g_new0(struct recorded_program, 1);
	program->recorded->stream = nrm_stream_open(recording.writer, pid, pid);
	nrm_stream_name(program->recorded->stream, name, name);
	details = wire_message_text(program->details);
	set_property(g_strdup_printf(PROPERTY_DETAILS, pid, nanoseconds(program->start)), details);
	free(details);
	add_event(program, program->start,
		  (struct nrm_event){ NRM_EVENT_TASK, .change.what = NRM_TASK_START }, "");
}

void recorder_metrics(const struct program *program)
{
	json_t *metric;
	size_t i;

	json_array_foreach(program->recorded ? program->metrics : NULL, i, metric) {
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
	struct recorded_program *recorded = program->recorded;

	if (!recorded)
		return;
	/* A program on another host may have run before the clock of this one began. */
	if (program->last <= 0) {
		recorded->before_boot++;
		return;
	}
	if (recorded->before_boot) {
		recording.gaps++;
		add_event(program, 0,
			  (struct nrm_event){ NRM_EVENT_GAP, .gap = { NRM_GAP_DISCONNECTED,
								      recorded->before_boot } },
			  "values from before the server's host started");
		recorded->before_boot = 0;
	}
	add_event(program, program->last,
		  (struct nrm_event){ NRM_EVENT_COUNTER, .counter.value = value }, metric);
}

void recorder_mark(const struct program *program, uint32_t color, const char *label)
{
	add_event(program, program->last, (struct nrm_event){ NRM_EVENT_MARK, .mark.color = color },
		  label);
}

void recorder_gap(const struct program *program, enum nrm_gap_reason reason, uint64_t count,
		  const char *what)
{
	recording.gaps += program->recorded != NULL;
	add_event(program, program->last,
		  (struct nrm_event){ NRM_EVENT_GAP, .gap = { reason, count } }, what);
}

void recorder_end(const struct program *program)
{
	if (program->state == PROGRAM_LOST)
		recorder_gap(program, NRM_GAP_DISCONNECTED, 0, program->remark);
	else
		add_event(program, program->last,
			  (struct nrm_event){ NRM_EVENT_TASK, .change.what = NRM_TASK_DETACH },
			  program->remark);
}
