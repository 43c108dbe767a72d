/* SPDX-License-Identifier: MIT */
/* The one-step forms: a private collector that lives as long as one command or some processes. */
#ifndef SWTRACE_COMMANDS_SESSION_H
#define SWTRACE_COMMANDS_SESSION_H

#include <glib.h>

#include "swtrace/recording/recording.h"

struct session_plan {
	const char *engine; /* NULL or "auto" chooses one. */
	const char *output; /* NULL for swtrace.nrm2; %p and %r are expanded. */
	struct trace_options options; /* The session sets `arch`. */
	char *const *command; /* NULL or empty for none. */
	GPtrArray *pids; /* As typed (an OPTION_TEXTS value), or NULL. */
	bool whole_system; /* A command may be given too: it then sets the duration. */
	bool start_off; /* Record nothing until ITrace_On_CurPID() or `swtrace on`. */
	bool end_with_command; /* Do not wait for children that outlive the command. */
	bool quiet; /* No progress, and no summary unless something is wrong. */
	double seconds; /* Stop recording after this long; 0 for no limit. */
};

/*
 * Checks that the plan has one kind of target, records, shows progress on a terminal, saves the
 * trace and prints the summary. *status is the command's wait status, or 0.
 */
NRM_MUST_CHECK struct nrm_error *session_run(const struct session_plan *plan, int *status);

#endif
