// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/cli/command_line.h"
#include "post/cli/selection.h"
#include "post/io/text.h"

static struct nrm_error *run_job(const struct report *report, struct report_job *job)
{
	NRM_TRY(report_check_output(job, job->output_path));
	if (job->replay) {
		NRM_TRY(replay_require(job->replay, report->needs, report->name));
		NRM_TRY(replay_rewind(job->replay));
		NRM_TRY(selection_check(job->replay));
	}
	if (report->flags & REPORT_OPENS_OUTPUT)
		return report->run(job);
	NRM_TRY(output_open(job->output_path, &job->out));
	return output_finish(job->out, report->run(job));
}

static struct nrm_error *run_report(const struct command_line *line,
				    const struct chosen_report *choice, struct replay **shared,
				    int *status)
{
	const struct report *report = choice->report;
	const char *default_output = report->default_output ? report->default_output : "-";
	bool own_input = report->flags & REPORT_OPENS_INPUT;

	if (!own_input && !*shared)
		NRM_TRY(replay_open(line->input, &line->settings, shared));

	struct report_job job = {
		.input = line->input,
		.argument = choice->argument,
		.output_path = line->output ? line->output : default_output,
		.settings = &line->settings,
		.replay = own_input ? NULL : *shared,
	};
	struct nrm_error *error = run_job(report, &job);

	if (report_notice_damage(job.replay))
		job.status = STATUS_DAMAGED;
	*status = *status ? *status : job.status;
	if (own_input)
		replay_close(job.replay);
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
	for (size_t i = 0; i < line->reports->len; i++)
		NRM_TRY(run_report(line, &g_array_index(line->reports, struct chosen_report, i),
				   replay, status));
	return NULL;
}

int main(G_GNUC_UNUSED int argc, char **argv)
{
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
