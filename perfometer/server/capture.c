// SPDX-License-Identifier: MIT
#include "perfometer/server/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/parse.h"

enum stage {
	RECEIVING,
	QUEUED,
	DECODING,
	READY,
	SAVED,
	FAILED
};

struct capture {
	unsigned int id, program;
	enum stage stage;
	const char *kind;
	char *title, *path, *page;
	FILE *file;
	int failure; /* An errno. */
	uint64_t size, received;
	int log_fd;
};

static GPtrArray *captures;
static const char *capture_folder;
static bool makes_pages, decoding;

struct nrm_error *captures_start(const char *folder, bool with_pages)
{
	captures = g_ptr_array_new();
	capture_folder = folder ? folder : ".";
	makes_pages = with_pages;
	if (folder && (g_mkdir_with_parents(folder, 0700) || access(folder, W_OK)))
		return nrm_error_remedy(nrm_error_os(errno, "cannot keep captures in %s", folder),
					"give -captures a folder that you can write");
	return NULL;
}

struct nrm_error *capture_limits(const char *seconds, const char *instructions, json_t **ret)
{
	uint64_t count = CAPTURE_DEFAULT_INSTRUCTIONS;
	double duration = CAPTURE_DEFAULT_SECONDS;

	if (seconds)
		NRM_TRY(parse_seconds("a capture's duration", seconds, &duration));
	if (instructions)
		NRM_TRY(parse_count("a trace's length", instructions, &count));
	if (duration <= 0 || duration > WIRE_MAX_CAPTURE_SECONDS)
		return nrm_error_new("a capture cannot last %g s; give more than 0 and up to %d",
				     duration, WIRE_MAX_CAPTURE_SECONDS);
	if (!count || count > 1e12)
		return nrm_error_new(
			"a trace's length is out of range; give 1 to 1000G instructions");
	*ret = json_pack("{sf sI}", "seconds", duration, "instructions", (json_int_t)count);
	return NULL;
}

static void create_file(struct capture *capture, int pid)
{
	int fd = -1;

	errno = EEXIST;
	for (unsigned int number = 1; fd < 0 && errno == EEXIST; number++) {
		g_autofree char *stem =
			g_strdup_printf("%s/%s-%d-%u", capture_folder, capture->kind, pid, number);

		g_free(capture->path);
		g_free(capture->page);
		capture->path = g_strconcat(stem, ".nrm2", NULL);
		capture->page = g_strconcat(stem, ".html", NULL);
		fd = open(capture->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	}
	capture->file = fd < 0 ? NULL : fdopen(fd, "w");
	capture->failure = capture->file ? 0 : errno;
}

struct capture *capture_begin(const struct program *program, const char *kind, uint64_t size)
{
	static unsigned int last_id;
	struct capture *capture = g_new(struct capture, 1);

	*capture = (struct capture){ .id = ++last_id,
				     .program = program->id,
				     .kind = g_intern_string(kind),
				     .title = program_title(program),
				     .size = size };
	create_file(capture, wire_count(program->details, "pid"));
	g_ptr_array_add(captures, capture);
	return capture;
}

static void decode_next(void);

static void decoded(GPid pid G_GNUC_UNUSED, int status G_GNUC_UNUSED, void *data)
{
	struct capture *capture = data;
	char said[1024] = { 0 };

	capture->stage = access(capture->page, R_OK) ? SAVED : READY;
	if (capture->stage == SAVED && pread(capture->log_fd, said, sizeof(said) - 1, 0) >= 0)
		program_note(program_find(capture->program), "error", "%s cannot be shown: %s",
			     capture->path, g_strstrip(said));
	close(capture->log_fd);
	decoding = false;
	decode_next();
}

static void decode(struct capture *capture)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *bin = g_path_get_dirname(self ? self : "");
	g_autofree char *post = g_build_filename(bin, "post", NULL);
	char *words[] = { post, "-r", capture->path, "-html", "-o", capture->page, NULL };
	g_autoptr(GError) problem = NULL;
	GPid pid;

	capture->log_fd = memfd_create("post", MFD_CLOEXEC);
	decoding = g_spawn_async_with_fds(NULL, words, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL,
					  &pid, -1, capture->log_fd, capture->log_fd, &problem);
	capture->stage = decoding ? DECODING : SAVED;
	if (decoding) {
		g_child_watch_add(pid, decoded, capture);
		return;
	}
	close(capture->log_fd);
	program_note(program_find(capture->program), "error", "%s cannot be shown: %s",
		     capture->path, problem->message);
}

/* One at a time, since an alarm may bring in a capture from every rank at once. */
static void decode_next(void)
{
	for (unsigned int i = 0; i < captures->len && !decoding; i++) {
		struct capture *capture = captures->pdata[i];

		if (capture->stage == QUEUED)
			decode(capture);
	}
}

static void finish(struct capture *capture)
{
	const struct program *program = program_find(capture->program);

	if (capture->file && fclose(capture->file) && !capture->failure)
		capture->failure = errno;
	if (capture->failure) {
		capture->stage = FAILED;
		if (capture->file)
			unlink(capture->path);
		program_note(
			program, "error",
			"cannot save %s: %s; give -captures a folder with room that you can write",
			capture->path, g_strerror(capture->failure));
		return;
	}
	program_note(program, "info", "saved its %s as %s", capture->kind, capture->path);
	capture->stage = makes_pages ? QUEUED : SAVED;
	decode_next();
}

struct nrm_error *capture_take(struct capture **incoming, const char *base64)
{
	struct capture *capture = *incoming;
	size_t size;
	g_autofree uint8_t *bytes = g_base64_decode(base64, &size);

	if (!capture || size > capture->size - capture->received)
		return wire_message_unexpected(WIRE_DATA);
	if (!capture->failure && fwrite(bytes, 1, size, capture->file) != size)
		capture->failure = errno;
	capture->received += size;
	if (capture->received == capture->size)
		finish(g_steal_pointer(incoming));
	return NULL;
}

void capture_abandon(struct capture *capture)
{
	if (!capture)
		return;
	if (capture->file) {
		fclose(capture->file);
		unlink(capture->path);
	}
	g_ptr_array_remove(captures, capture);
	g_free(capture->title);
	g_free(capture->path);
	g_free(capture->page);
	g_free(capture);
}

json_t *captures_list(void)
{
	static const char *const stages[] = {
		[RECEIVING] = "receiving", [QUEUED] = "decoding", [DECODING] = "decoding",
		[READY] = "ready",	   [SAVED] = "saved",	  [FAILED] = "failed",
	};
	json_t *list = json_array();

	for (unsigned int i = 0; i < captures->len; i++) {
		const struct capture *capture = captures->pdata[i];

		json_array_append_new(list, json_pack("{si si ss ss ss so sI}", "id", capture->id,
						      "program", capture->program, "title",
						      capture->title, "kind", capture->kind,
						      "stage", stages[capture->stage], "path",
						      wire_string(capture->path, WIRE_MAX_TEXT),
						      "size", (json_int_t)capture->size));
	}
	return list;
}

const char *capture_page(unsigned int id)
{
	for (unsigned int i = 0; i < captures->len; i++) {
		const struct capture *capture = captures->pdata[i];

		if (capture->id == id && capture->stage == READY)
			return capture->page;
	}
	return NULL;
}
