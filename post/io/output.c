// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/draft.h"
#include "post/io/compress.h"
#include "post/io/notice.h"
#include "post/io/text.h"

/* Small enough to be still in the cache when the kernel copies it. */
#define BUFFER_BYTES (4 * OUTPUT_MAX_RESERVE)
#define PIPE_BYTES (1 << 20)
#define MAX_DRAFTS 16

struct output_file {
	struct output out;
	int fd;
	char *name; /* For messages. */
	char *final_path;
	char *draft_path; /* NULL when it is written in place. */
	struct compressor *compressor;
	FILE *stream;
	GString *text; /* In place of a file. */
	bool has_content;
	_Alignas(uint64_t) char buffer[BUFFER_BYTES];
};

/* What a fatal signal has to remove. */
static const char *volatile drafts[MAX_DRAFTS];

static void remove_drafts(int number)
{
	for (size_t i = 0; i < MAX_DRAFTS; i++)
		if (drafts[i])
			unlink(drafts[i]);
	raise(number);
}

static void replace_draft(const char *old, const char *new)
{
	for (size_t i = 0; i < MAX_DRAFTS; i++) {
		if (drafts[i] == old) {
			drafts[i] = new;
			return;
		}
	}
}

static void remove_at_fatal_signal(const char *path)
{
	static const int fatal[] = { SIGHUP, SIGINT, SIGTERM, SIGPIPE };
	const struct sigaction action = { .sa_handler = remove_drafts, .sa_flags = SA_RESETHAND };
	struct sigaction old;

	replace_draft(NULL, path);
	for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++)
		if (!sigaction(fatal[i], NULL, &old) && old.sa_handler == SIG_DFL)
			sigaction(fatal[i], &action, NULL);
	signal(SIGXFSZ, SIG_IGN);
}

static struct nrm_error *write_error(const struct output_file *file, int code)
{
	bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;

	return nrm_error_remedy(
		nrm_error_os(code, "cannot write %s", file->name), "%s",
		full ? "make room, or write less with -count or a name that ends in .zst"
		     : "name another file with -o");
}

static void write_bytes(void *context, const void *data, size_t size)
{
	struct output_file *file = context;

	for (size_t done = 0; done < size && !file->out.error;) {
		ssize_t written = write(file->fd, (const char *)data + done, size - done);

		if (written >= 0)
			done += written;
		else if (errno != EINTR)
			file->out.error = write_error(file, errno);
	}
}

static void drain(struct output_file *file, bool last)
{
	size_t size = file->out.at - file->buffer;

	file->out.at = file->buffer;
	file->has_content |= size > 0;
	if (file->out.error)
		return;
	if (file->text)
		g_string_append_len(file->text, file->buffer, (gssize)size);
	else if (!file->compressor)
		write_bytes(file, file->buffer, size);
	else if (!file->compressor->write(file->compressor, file->buffer, size, last) &&
		 !file->out.error)
		file->out.error = nrm_error_no_memory();
}

bool output_is_stream(const char *path)
{
	return !strcmp(path, "-") || draft_is_stream(path);
}

struct nrm_error *output_open_as(const char *path, const char *suffix, struct output **ret)
{
	struct output_file *file = g_new0(struct output_file, 1);
	bool standard = !strcmp(path, "-");

	file->out = (struct output){ .at = file->buffer, .end = file->buffer + BUFFER_BYTES };
	file->name = g_strdup(standard ? "standard output" : path);
	file->fd =
		standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
			 : draft_open(path, DRAFT_USUAL_MODE, &file->final_path, &file->draft_path);
	if (file->draft_path)
		remove_at_fatal_signal(file->draft_path);

	struct nrm_error *error =
		file->fd < 0 ? write_error(file, errno)
			     : compressor_new(suffix, write_bytes, file, &file->compressor);

	if (error) {
		output_discard(&file->out);
		return error;
	}
	/* A larger pipe halves the context switches. Other files refuse, which is harmless. */
	fcntl(file->fd, F_SETPIPE_SZ, PIPE_BYTES);
	*ret = &file->out;
	return NULL;
}

struct nrm_error *output_open(const char *path, struct output **ret)
{
	return output_open_as(path, path, ret);
}

struct output *output_open_text(GString *text)
{
	struct output_file *file = g_new0(struct output_file, 1);

	file->out = (struct output){ .at = file->buffer, .end = file->buffer + BUFFER_BYTES };
	file->fd = -1;
	file->text = text;
	return &file->out;
}

int output_private_fd(struct output *out)
{
	struct output_file *file = (struct output_file *)out;

	file->has_content = true;
	if (file->draft_path)
		fchmod(file->fd, 0600);
	return file->fd;
}

void output_discard(struct output *out)
{
	struct output_file *file = (struct output_file *)out;

	if (!file)
		return;
	if (file->stream)
		fclose(file->stream);
	if (file->compressor)
		file->compressor->free(file->compressor);
	if (file->fd >= 0)
		close(file->fd);
	if (file->draft_path) {
		unlink(file->draft_path);
		replace_draft(file->draft_path, NULL);
	}
	nrm_error_free(out->error);
	g_free(file->draft_path);
	g_free(file->final_path);
	g_free(file->name);
	g_free(file);
}

struct nrm_error *output_close(struct output *out)
{
	struct output_file *file = (struct output_file *)out;

	if (!file->has_content && out->at == file->buffer && !out->error)
		out->error = nrm_error_new(
			"the selection gives nothing to write to %s; -stats says what the trace holds",
			file->name);
	drain(file, true);

	struct nrm_error *error = g_steal_pointer(&out->error);

	if (close(file->fd) && !error)
		error = write_error(file, errno);
	file->fd = -1;
	if (!error && file->draft_path && rename(file->draft_path, file->final_path))
		error = write_error(file, errno);
	/* Scripts know where they asked for it. */
	if (!error && file->draft_path && isatty(STDERR_FILENO))
		notice_of_many("wrote further files too", "wrote %s", file->name);
	output_discard(out);
	return error;
}

struct nrm_error *output_finish(struct output *out, struct nrm_error *error)
{
	if (!error)
		return output_close(out);
	output_discard(out);
	return error;
}

void output_flush(struct output *out)
{
	drain((struct output_file *)out, false);
}

void output_write(struct output *out, const void *data, size_t size)
{
	const char *rest = data;

	for (size_t room; size > (room = out->end - out->at); size -= room, rest += room) {
		out->at = mempcpy(out->at, rest, room);
		output_flush(out);
	}
	if (size)
		out->at = mempcpy(out->at, rest, size);
}

void output_printf(struct output *out, const char *format, ...)
{
	size_t room = out->end - out->at;
	va_list args;

	va_start(args, format);
	int length = vsnprintf(out->at, room, format, args);
	va_end(args);

	if (length >= 0 && (size_t)length < room) {
		out->at += length;
		return;
	}
	va_start(args, format);
	g_autofree char *text = g_strdup_vprintf(format, args);
	va_end(args);
	output_text(out, text);
}

void output_printable(struct output *out, const char *text)
{
	g_autofree char *copy = g_strdup(text);

	output_text(out, text_make_printable(copy));
}

static ssize_t stream_write(void *out, const char *data, size_t size)
{
	output_write(out, data, size);
	return size;
}

FILE *output_stream(struct output *out)
{
	struct output_file *file = (struct output_file *)out;

	if (!file->stream) {
		file->stream =
			fopencookie(out, "w", (cookie_io_functions_t){ .write = stream_write });
		setbuf(file->stream, NULL);
	}
	return file->stream;
}
