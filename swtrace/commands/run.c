// SPDX-License-Identifier: MIT
#include "swtrace/commands/command.h"
#include "swtrace/commands/tracing.h"
#include "swtrace/commands/session.h"

static struct session_plan plan;

static const struct option_spec run_options[] = {
	{ "o", "FILE", "the trace (swtrace.nrm2); %p is the pid, %r the MPI rank", OPTION_TEXT,
	  &plan.output, NULL },
	{ "output", "FILE", "the same as -o", OPTION_TEXT, &plan.output, NULL },
	{ "pid", "PID", "trace a running process; may be a list, or repeated", OPTION_TEXTS,
	  &plan.pids, NULL },
	{ "start-off", NULL, "wait for ITrace_On_CurPID() or 'swtrace on'", OPTION_FLAG,
	  &plan.start_off, NULL },
	{ "duration", "S", "detach after S seconds", OPTION_SECONDS, &plan.seconds, NULL },
	{ "quiet", NULL, "no progress; a summary only if something is missing", OPTION_FLAG,
	  &plan.quiet, NULL },
	{ 0 },
};

static struct nrm_error *run_trace(char **words, int *status)
{
	NRM_TRY(tracing_options(&plan.engine, &plan.options));
	plan.command = words;
	return session_run(&plan, status);
}

static const struct command run_command = {
	.name = "run",
	.arguments = "(-- COMMAND... | --pid PID)",
	.summary = "record every instruction of a command or a running process",
	.group = COMMANDS_ONE_STEP,
	.options = { run_options, tracing_option_table },
	.order = OPTIONS_FIRST,
	.run = run_trace,
};
COMMAND_REGISTER(run_command);
