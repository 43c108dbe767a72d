/* SPDX-License-Identifier: GPL-3.0-or-later */
/* post's command line: the common options, and the reports with their own. */
#ifndef POST_CLI_COMMAND_LINE_H
#define POST_CLI_COMMAND_LINE_H

#include "post/report/report.h"

struct chosen_report {
	const struct report *report;
	const char *argument;
};

struct command_line {
	const char *input;
	const char *output;
	struct replay_settings settings;
	bool help;
	bool version;
	bool no_profile;
	GArray *reports; /* Of struct chosen_report. */
	GPtrArray *options; /* Private: what was typed for the options of reports. */
};

/* `words` ends with NULL. Clear *ret also after a failure. */
NRM_MUST_CHECK struct nrm_error *command_line_parse(char **words, struct command_line *ret);
void command_line_choose_default(struct command_line *line, const struct nrm_info *info);
/* Sets the options of the chosen reports, and refuses those of others. */
NRM_MUST_CHECK struct nrm_error *command_line_configure(const struct command_line *line);
void command_line_clear(struct command_line *line);
void command_line_print_help(const struct command_line *line);

#endif
