// SPDX-License-Identifier: MIT
#include "perfometer/agent/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MIN_SECONDS 0.05

static struct {
	const char *kind;
	GPid recorder;
	char *folder;
	void (*done)(const char *kind, int fd, struct nrm_error *error);
} capture;

static void prepare_recorder(void *unused G_GNUC_UNUSED)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
}

static void remove_folder(void)
{
	g_autoptr(GDir) folder = g_dir_open(capture.folder, 0, NULL);
	const char *name;

	while (folder && (name = g_dir_read_name(folder))) {
		g_autofree char *path = g_build_filename(capture.folder, name, NULL);

		unlink(path);
	}
	rmdir(capture.folder);
	g_clear_pointer(&capture.folder, g_free);
}

static void recorder_ended(GPid pid G_GNUC_UNUSED, int status, void *unused G_GNUC_UNUSED)
{
	g_autofree char *trace = g_build_filename(capture.folder, "trace", NULL);
	g_autofree char *log = g_build_filename(capture.folder, "log", NULL);
	g_autofree char *said = NULL;
	int fd = open(trace, O_RDONLY | O_CLOEXEC);
	const char *kind = g_steal_pointer(&capture.kind);
	struct nrm_error *error = NULL;

	if (fd < 0 && g_file_get_contents(log, &said, NULL, NULL) && *said)
		error = nrm_error_new("%s", g_strstrip(said));
	else if (fd < 0)
		error = nrm_error_new("swtrace ended with wait status %#x and no trace", status);
	remove_folder();
	capture.done(kind, fd, error);
}

static struct nrm_error *start_recorder(pid_t pid, const struct capture_request *request)
{
	bool is_trace = !strcmp(request->kind, "trace");
	g_autofree char *log = g_build_filename(capture.folder, "log", NULL);
	g_autofree char *target = g_strdup_printf("--pid=%d", pid);
	g_autofree char *duration =
		g_strdup_printf("--duration=%f", MAX(request->seconds, MIN_SECONDS));
	g_autofree char *count =
		is_trace && request->instructions
			? g_strdup_printf("--count=%" G_GUINT64_FORMAT, request->instructions)
			: NULL;
	const char *words[] = { "/proc/self/exe",
				"swtrace",
				is_trace ? "run" : "profile",
				"-o",
				"trace",
				target,
				duration,
				count,
				NULL };
	int log_fd = open(log, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	g_autoptr(GError) problem = NULL;

	if (log_fd < 0)
		return nrm_error_os(errno, "cannot write %s", log);
	g_spawn_async_with_fds(capture.folder, (char **)words, NULL,
			       G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO,
			       prepare_recorder, NULL, &capture.recorder, -1, log_fd, log_fd,
			       &problem);
	close(log_fd);
	return problem ? nrm_error_new("%s", problem->message) : NULL;
}

struct nrm_error *capture_begin(pid_t pid, const struct capture_request *request,
				void (*done)(const char *kind, int fd, struct nrm_error *error))
{
	g_autoptr(GError) problem = NULL;
	struct nrm_error *error;

	capture.folder = g_dir_make_tmp("perfometer-XXXXXX", &problem);
	if (!capture.folder)
		return nrm_error_new("%s; set TMPDIR to a folder that can be written",
				     problem->message);
	error = start_recorder(pid, request);
	if (error) {
		remove_folder();
		return error;
	}
	capture.kind = g_intern_string(request->kind);
	capture.done = done;
	g_child_watch_add(capture.recorder, recorder_ended, NULL);
	return NULL;
}

const char *capture_running(void)
{
	return capture.kind;
}

void capture_hurry(void)
{
	if (capture.kind)
		kill(capture.recorder, SIGTERM);
}
