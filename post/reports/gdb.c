// SPDX-License-Identifier: GPL-3.0-or-later
/* -gdb, which gdb talks to, and -debug, which starts a gdb that does. */
#include <errno.h>
#include <unistd.h>

#include "post/debug/remote.h"
#include "post/report/report.h"

static struct nrm_error *open_scene(struct report_job *job, struct scene *scene)
{
	NRM_TRY(scene_open(job->replay, job->replay->settings.skip ?: NRM_ALL, scene));
	if (job->replay->info->arch != NRM_ARCH_X86_64)
		return nrm_error_new(
			"gdb can be served traces of x86-64 only, and %s is of %s; use -crash, -who or -list",
			job->replay->path, nrm_arch_name(job->replay->info->arch));
	return NULL;
}

static struct nrm_error *run_gdb(struct report_job *job)
{
	uint64_t skip = job->replay->settings.skip;
	struct scene scene;

	if (isatty(STDIN_FILENO))
		return nrm_error_new(
			"-gdb is for gdb to run, with 'target remote | post -r FILE -gdb'; 'post -debug' does that for you");
	struct nrm_error *error = open_scene(job, &scene);

	if (!error)
		remote_serve(&scene, skip ? scene_moment(&scene, skip) : scene.first, stdin,
			     stdout);
	scene_close(&scene);
	return error;
}

/* gdb takes a line of it for the shell, so no name may break the line. */
static bool append_quoted(GString *line, const char *option, const char *text)
{
	g_autofree char *quoted = g_shell_quote(text);

	g_string_append_printf(line, " %s%s", option, quoted);
	return !strchr(text, '\n');
}

static struct nrm_error *start_gdb(const struct scene *scene)
{
	const struct replay_settings *settings = &scene->replay->settings;
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autoptr(GString) connect = g_string_new("target remote |");
	bool fits = append_quoted(connect, "", self ?: "post") &&
		    append_quoted(connect, "-r ", scene->replay->path);

	for (guint i = 0; settings->symbol_paths && i < settings->symbol_paths->len; i++)
		fits &= append_quoted(connect, "-sympath ", settings->symbol_paths->pdata[i]);
	if (!fits)
		return nrm_error_new(
			"gdb cannot be given a name with a line break; rename the file");
	g_string_append_printf(connect, " -gdb -tid %d -skip %" PRIu64, settings->tid,
			       settings->skip);
	bool to_crash = scene->ending.signal.kind && !settings->skip;

	fflush(NULL);
	execlp("gdb", "gdb", "-q", "-ex", "set sysroot /", "-ex", "set remotetimeout unlimited",
	       "-ex", connect->str, to_crash ? "-ex=continue" : NULL, NULL);
	return nrm_error_remedy(nrm_error_os(errno, "cannot run gdb"), "install it");
}

static struct nrm_error *run_debug(struct report_job *job)
{
	struct scene scene;
	struct nrm_error *error = open_scene(job, &scene);

	if (!error)
		error = start_gdb(&scene);
	scene_close(&scene);
	return error;
}

static const struct report gdb_report = {
	.name = "gdb",
	.help = "be gdb's remote target, on the standard input and output",
	.needs = NRM_CAP_INSTRUCTIONS,
	.flags = REPORT_OPENS_OUTPUT,
	.run = run_gdb,
};
REPORT_REGISTER(gdb_report);

static const struct report debug_report = {
	.name = "debug",
	.help = "start gdb on the trace, to step and watch in both directions",
	.needs = NRM_CAP_INSTRUCTIONS,
	.flags = REPORT_OPENS_OUTPUT,
	.run = run_debug,
};
REPORT_REGISTER(debug_report);
