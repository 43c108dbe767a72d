// SPDX-License-Identifier: MIT
/* The commands behind it_setup and it_teardown. */
#include <sys/stat.h>

#include "swtrace/collector/client.h"
#include "swtrace/collector/directory.h"
#include "swtrace/collector/server.h"
#include "swtrace/commands/command.h"
#include "swtrace/commands/tracing.h"

static struct nrm_error *run_setup(char **words G_GNUC_UNUSED, int *status G_GNUC_UNUSED)
{
	struct trace_options options;
	const char *engine = NULL;

	NRM_TRY(tracing_options(&engine, &options));
	return server_start_daemon(engine, &options, false);
}

static const struct command setup_command = {
	.name = "setup",
	.alias = "it_setup",
	.summary = "start your collector (it_setup)",
	.group = COMMANDS_COLLECTOR,
	.options = { tracing_option_table },
	.run = run_setup,
};
COMMAND_REGISTER(setup_command);

static const char *trace_output;

static const struct option_spec teardown_options[] = {
	{ "trace-output", "FILE", "the trace (swtrace.nrm2)", OPTION_TEXT, &trace_output, NULL },
	{ "o", "FILE", "the same as --trace-output", OPTION_TEXT, &trace_output, NULL },
	{ 0 },
};

/* Consumes `failure`, as output_conclude() does. */
static struct nrm_error *save_spool(const char *directory, struct output *output, bool empty,
				    struct nrm_error *failure)
{
	g_autofree char *spool = directory_spool(directory);
	struct nrm_error *error;

	if (failure && access(spool, F_OK))
		return failure;
	error = output_take_file(output, spool);
	if (!error)
		return output_conclude(output, empty, failure);
	nrm_error_free(failure);
	return nrm_error_remedy(error, "the trace is still in %s, for it_teardown to try again",
				spool);
}

static struct nrm_error *finish_and_save(const char *directory, struct output *output)
{
	struct client_reply reply = { 0 };

	NRM_TRY(client_exchange(directory,
				&(struct client_request){ .operation = COLLECTOR_FINISH }, &reply));
	NRM_TRY(save_spool(directory, output, reply.value & COLLECTOR_STATE_EMPTY,
			   reply.code ? nrm_error_new("%s", reply.text) : NULL));
	command_say("%ssaved in %s", reply.text, output->name);
	return NULL;
}

/* Consumes `absence`, the error that says that no collector runs. */
static struct nrm_error *recover(const char *directory, struct output *output,
				 struct nrm_error *absence)
{
	g_autofree char *spool = directory_spool(directory);
	struct nrm_error *error;
	struct stat left;
	int lock = -1;

	if (nrm_error_errno(absence) != ENOTCONN || stat(spool, &left))
		return absence;
	nrm_error_free(absence);
	NRM_TRY(directory_prepare(directory));
	NRM_TRY(directory_lock(directory, &lock));
	error = save_spool(directory, output, !left.st_size, NULL);
	close(lock);
	if (!error)
		command_say("the collector had ended; the trace that it left is saved in %s",
			    output->name);
	return error;
}

/* A collector that streams to a file of its own, after `swtrace init -f`. */
static struct nrm_error *finish_own_output(const char *name)
{
	if (trace_output) {
		NRM_TRY(CLIENT_COMMAND(.operation = COLLECTOR_OFF));
		NRM_TRY(CLIENT_COMMAND(.operation = COLLECTOR_GET, .text = name));
	}
	return CLIENT_COMMAND(.operation = COLLECTOR_FINISH);
}

static struct nrm_error *run_teardown(char **words G_GNUC_UNUSED, int *status G_GNUC_UNUSED)
{
	g_autofree char *directory = directory_path();
	g_autofree char *name = NULL;
	struct client_reply state = { 0 };
	struct nrm_error *absence, *error;
	struct output *output = NULL;

	NRM_TRY(output_claim_stdout(trace_output, &name));
	if (!name)
		NRM_TRY(output_expand(trace_output ?: DEFAULT_TRACE_NAME, getppid(), &name));
	absence = client_exchange(directory,
				  &(struct client_request){ .operation = COLLECTOR_INFO }, &state);
	if (!absence && (state.value & COLLECTOR_STATE_HAS_OUTPUT))
		return finish_own_output(name);
	/* Opened first: a wrong name leaves the collector running, with its trace. */
	error = output_open(name, NULL, &output);
	if (error) {
		nrm_error_free(absence);
		return error;
	}
	error = absence ? recover(directory, output, absence) : finish_and_save(directory, output);
	output_discard(output);
	return error;
}

static const struct command teardown_command = {
	.name = "teardown",
	.alias = "it_teardown",
	.summary = "save the trace and end your collector (it_teardown)",
	.group = COMMANDS_COLLECTOR,
	.options = { teardown_options },
	.run = run_teardown,
};
COMMAND_REGISTER(teardown_command);
