// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/analysis.h"
#include <malloc.h>

#include "post/cli/command_line.h"
#include "post/code/selection.h"
#include "post/io/text.h"

#define LARGE_ALLOCATION (256 << 10)

static struct nrm_error *prepare_job(const struct report *report, struct report_job *job)
{
	NRM_TRY(report_check_output(job, job->output_path));
	if (!(report->flags & REPORT_OPENS_INPUT)) {
		NRM_TRY(report_open_input(job));
		NRM_TRY(replay_require(job->replay, report->needs, report->name));
		NRM_TRY(selection_check(job->replay));
	}
	return report->prepare ? report->prepare(job) : NULL;
}

static struct nrm_error *run_job(const struct report *report, struct report_job *job)
{
	if (job->replay && !report->prepare)
		NRM_TRY(replay_rewind(job->replay));
	if (report->flags & REPORT_OPENS_OUTPUT)
		return report->run(job);
	NRM_TRY(output_open(job->output_path, &job->out));
	return output_finish(job->out, report->run(job));
}

static struct nrm_error *run_jobs(const struct command_line *line, struct report_job *jobs,
				  struct replay **replay, int *status)
{
	const struct chosen_report *choices = (const void *)line->reports->data;

	for (size_t i = 0; i < line->reports->len; i++) {
		jobs[i] = (struct report_job){
			.input = line->input,
			.argument = choices[i].argument,
			.output_path = line->output ?: choices[i].report->default_output ?: "-",
			.settings = &line->settings,
			.shared = replay,
		};
		NRM_TRY(prepare_job(choices[i].report, &jobs[i]));
	}
	if (*replay)
		NRM_TRY(replay_pass(*replay));
	for (size_t i = 0; i < line->reports->len; i++) {
		struct nrm_error *error = run_job(choices[i].report, &jobs[i]);

		if (report_notice_damage(jobs[i].replay))
			jobs[i].status = STATUS_DAMAGED;
		*status = *status ?: jobs[i].status;
		NRM_TRY(error);
	}
	return NULL;
}

static struct nrm_error *run_reports(const struct command_line *line, struct replay **replay,
				     int *status)
{
	g_autofree struct report_job *jobs = g_new0(struct report_job, line->reports->len);
	struct nrm_error *error = run_jobs(line, jobs, replay, status);

	for (size_t i = 0; i < line->reports->len; i++) {
		if (jobs[i].state)
			jobs[i].free_state(jobs[i].state);
		study_free(jobs[i].study);
	}
	return error;
}

static struct nrm_error *run(char **words, struct command_line *line, struct replay **replay,
			     int *status)
{
	NRM_TRY(command_line_parse(words, line));
	if (line->help) {
		command_line_print_help(line);
		return NULL;
	}
	if (line->version) {
		puts("post (pitrace) " PITRACE_VERSION);
		return NULL;
	}
	if (!line->settings.debuginfod)
		g_unsetenv("DEBUGINFOD_URLS");
	else if (!*(g_getenv("DEBUGINFOD_URLS") ?: ""))
		notice("-debuginfod has no server to ask; name one in DEBUGINFOD_URLS");
	if (!line->reports->len) {
		NRM_TRY(replay_open(line->input, &line->settings, replay));
		command_line_choose_default(line, (*replay)->info);
	}
	NRM_TRY(command_line_configure(line));
	return run_reports(line, replay, status);
}

int main(G_GNUC_UNUSED int argc, char **argv)
{
	/* Else the buffers that the threads of a pass free stay with the process. */
	mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION);

	struct command_line line = { 0 };
	struct replay *replay = NULL;
	int status = 0;
	struct nrm_error *error = run(argv + 1, &line, &replay, &status);

	if (error) {
		g_autofree char *message = g_strdup(nrm_error_message(error));

		fprintf(stderr, "post: %s\n", text_make_printable(message));
		nrm_error_free(error);
		status = STATUS_TROUBLE;
	}
	replay_close(replay);
	command_line_clear(&line);
	return status;
}
