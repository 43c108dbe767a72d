// SPDX-License-Identifier: MIT
/* The commands that steer a running collector. */
#include "swtrace/collector/client.h"
#include "swtrace/commands/command.h"
#include "swtrace/recording/output.h"
#include "swtrace/system/process.h"

/* An engine learns that it must single-step a process only when that first runs under it. */
#define FIRST_RUN_US 50000

static struct nrm_error *run_itracepids(char **words, int *status G_GNUC_UNUSED)
{
	g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));

	for (; *words; words++)
		NRM_TRY(process_parse_pids(*words, pids));
	if (!pids->len)
		return nrm_error_new("no pid given; write swtrace itracepids PID...");
	NRM_TRY(CLIENT_COMMAND(.operation = COLLECTOR_SELECT, .flags = COLLECTOR_FLAG_ON,
			       .pids = pids));
	g_usleep(FIRST_RUN_US);
	client_say_notices();
	return NULL;
}

static const struct command itracepids_command = {
	.name = "itracepids",
	.arguments = "PID...",
	.summary = "trace running processes",
	.group = COMMANDS_COLLECTOR,
	.run = run_itracepids,
};
COMMAND_REGISTER(itracepids_command);

static struct nrm_error *run_on(char **words G_GNUC_UNUSED, int *status G_GNUC_UNUSED)
{
	NRM_TRY(CLIENT_COMMAND(.operation = COLLECTOR_ON));
	client_say_notices();
	return NULL;
}

static const struct command on_command = {
	.name = "on",
	.summary = "start or resume tracing the chosen processes",
	.group = COMMANDS_COLLECTOR,
	.run = run_on,
};
COMMAND_REGISTER(on_command);

static struct nrm_error *run_off(char **words G_GNUC_UNUSED, int *status G_GNUC_UNUSED)
{
	return CLIENT_COMMAND(.operation = COLLECTOR_OFF, .flags = COLLECTOR_FLAG_SAVE);
}

static const struct command off_command = {
	.name = "off",
	.summary = "stop tracing, and keep the data",
	.group = COMMANDS_COLLECTOR,
	.run = run_off,
};
COMMAND_REGISTER(off_command);

static struct nrm_error *run_mark(char **words, int *status G_GNUC_UNUSED)
{
	g_autofree char *label = g_strjoinv(" ", words);

	if (!*label)
		return nrm_error_new("no label given; write swtrace mark LABEL");
	return CLIENT_COMMAND(.operation = COLLECTOR_MARK, .text = label);
}

static const struct command mark_command = {
	.name = "mark",
	.arguments = "LABEL...",
	.summary = "put a label into the trace",
	.group = COMMANDS_COLLECTOR,
	.order = OPTIONS_FIRST,
	.run = run_mark,
};
COMMAND_REGISTER(mark_command);

static struct nrm_error *run_get(char **words, int *status G_GNUC_UNUSED)
{
	if (words[0] && words[1])
		return nrm_error_new("swtrace get takes one file; leave out '%s'", words[1]);
	return CLIENT_COMMAND(.operation = COLLECTOR_GET,
			      .text = words[0] ? words[0] : DEFAULT_TRACE_NAME);
}

static const struct command get_command = {
	.name = "get",
	.arguments = "[FILE]",
	.summary = "save the trace so far (swtrace.nrm2); the collector goes on",
	.group = COMMANDS_COLLECTOR,
	.run = run_get,
};
COMMAND_REGISTER(get_command);

static struct nrm_error *run_info(char **words G_GNUC_UNUSED, int *status G_GNUC_UNUSED)
{
	return client_print(COLLECTOR_INFO);
}

static const struct command info_command = {
	.name = "info",
	.summary = "show the collector's state",
	.group = COMMANDS_COLLECTOR,
	.run = run_info,
};
COMMAND_REGISTER(info_command);
