/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A report is one file that defines a struct report and names it in REPORT_REGISTER(). */
#ifndef POST_REPORT_REPORT_H
#define POST_REPORT_REPORT_H

#include "common/options.h"
#include "common/registry.h"
#include "post/io/output.h"
#include "post/code/replay.h"

enum report_status {
	STATUS_DIFFERENT = 1,
	STATUS_TROUBLE = 2,
	STATUS_DAMAGED = 3,
};

enum report_flag {
	/* Runs when no report is named and the trace holds samples, or instructions. */
	REPORT_DEFAULT_FOR_SAMPLES = 1 << 0,
	REPORT_DEFAULT_FOR_INSTRUCTIONS = 1 << 1,
	/* job->replay is NULL until report_open_input(), since -r may name something else. */
	REPORT_OPENS_INPUT = 1 << 2,
	/* job->out is NULL: the report writes several files, or none. */
	REPORT_OPENS_OUTPUT = 1 << 3,
};

struct report_job {
	const char *input; /* -r */
	const char *argument;
	const char *output_path; /* -o, or the report's default. */
	const struct replay_settings *settings; /* To open another trace in the same way. */
	struct replay *replay; /* All jobs share it. */
	struct replay **shared; /* Private. */
	/* From prepare() to run(). main frees it in any case. */
	void *state;
	GDestroyNotify free_state;
	struct study *study; /* The same, for the analyses of model_options. */
	struct output *out; /* main keeps it when the report succeeds. */
	int status; /* 0 or an enum report_status. main sets it when job->replay is damaged. */
};

struct report {
	const char *name; /* Its option, without dashes. */
	const char *argument; /* Such as "SYM", or "[SYM]" if optional; NULL for none. */
	const char *help;
	const char *default_output; /* NULL or "-" is standard output. */
	unsigned int needs; /* enum nrm_capability; a trace that lacks one is refused. */
	unsigned int flags; /* enum report_flag */
	/* Each may be NULL. Reports may reuse one another's option names, with the same type. */
	const struct option_spec *options;
	const struct option_spec *shared_options;
	const struct option_spec *model_options; /* See post/analyses/options.h. */
	/*
	 * May be NULL. Adds analyses with replay_add(); those of all reports then share one pass.
	 * Without it, run() finds the replay's walk at the start of the selection.
	 */
	struct nrm_error *(*prepare)(struct report_job *job);
	struct nrm_error *(*run)(struct report_job *job);
};

/* Sets job->replay. */
NRM_MUST_CHECK struct nrm_error *report_open_input(struct report_job *job);
/* Refuses an output that is the file `input`, which may be NULL. */
NRM_MUST_CHECK struct nrm_error *report_spare_input(const char *input, const char *path);
/* The same for each input that the job names. main has checked job->output_path. */
NRM_MUST_CHECK struct nrm_error *report_check_output(const struct report_job *job,
						     const char *path);
/* Whether a trace that was read, which may be NULL, is damaged. A notice then says so. */
bool report_notice_damage(const struct replay *replay);

#define REPORT_REGISTER(object) REGISTRY_ADD(post_reports, struct report, object)

#endif
