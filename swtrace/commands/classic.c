// SPDX-License-Identifier: MIT
/* The older tool's controls of buffers, record codes and arming. */
#include <perfutil.h>

#include "common/parse.h"
#include "swtrace/collector/client.h"
#include "swtrace/collector/directory.h"
#include "swtrace/collector/server.h"
#include "swtrace/commands/command.h"
#include "swtrace/system/program.h"

#define MAX_MEGABYTES (1 << 20)
#define MAJOR_CODES 64

static struct {
	double megabytes;
	const char *mode, *file;
	uint64_t map_size, section, anon; /* Ignored. */
	bool size_given, map_size_given, section_given, anon_given;
} init = { .megabytes = 3 };

static const struct option_spec init_options[] = {
	{ "s", "MB", "buffer size for each CPU (3)", OPTION_NUMBER, &init.megabytes,
	  &init.size_given },
	{ "t", "MODE", "norm: stop when full; wrap: keep the newest; cont: stream", OPTION_TEXT,
	  &init.mode, NULL },
	{ "f", "FILE", "the file to stream to (swtrace.nrm2)", OPTION_TEXT, &init.file, NULL },
	{ "sm", "MB", "has no effect", OPTION_COUNT, &init.map_size, &init.map_size_given },
	{ "ss", "KB", "has no effect", OPTION_COUNT, &init.section, &init.section_given },
	{ "anon", "0|1", "has no effect", OPTION_COUNT, &init.anon, &init.anon_given },
	{ 0 },
};

static void say_no_effect(bool given, const char *option, const char *why)
{
	if (given)
		command_say("%s has no effect today: %s", option, why);
}

static struct nrm_error *init_request(struct client_request *request)
{
	const char *mode = init.mode ? init.mode : init.size_given && !init.file ? "norm" : "cont";

	if (!strcmp(mode, "norm"))
		request->extra = COLLECTOR_BUFFER_STOP;
	else if (!strcmp(mode, "wrap"))
		request->extra = COLLECTOR_BUFFER_WRAP;
	else if (!strcmp(mode, "cont"))
		request->extra = COLLECTOR_BUFFER_CONTINUOUS;
	else
		return nrm_error_new("-t %s is no buffer mode; use norm, wrap or cont", mode);
	if (init.megabytes <= 0 || init.megabytes > MAX_MEGABYTES)
		return nrm_error_new("-s %g is no buffer size; give megabytes, at most %d",
				     init.megabytes, MAX_MEGABYTES);
	request->value = init.megabytes * (1 << 20) * sysconf(_SC_NPROCESSORS_ONLN);
	request->text = init.file;
	if (request->extra == COLLECTOR_BUFFER_CONTINUOUS) {
		/* The size is then that of the driver's rings, which it otherwise chooses itself.
		 */
		if (!init.size_given)
			request->value = 0;
		if (init.mode && !init.file)
			request->text = DEFAULT_TRACE_NAME;
	}
	return NULL;
}

static struct nrm_error *run_init(char **words G_GNUC_UNUSED, int *status G_GNUC_UNUSED)
{
	struct trace_options options = { .arch = program_native_arch(),
					 .tick_divisor = DEFAULT_TICK_DIVISOR };
	struct client_request request = { .operation = COLLECTOR_INIT };
	g_autofree char *directory = directory_path();
	bool running = client_reaches(directory);
	struct nrm_error *error;

	NRM_TRY(init_request(&request));
	say_no_effect(init.map_size_given, "-sm", "maps are part of the trace");
	say_no_effect(init.section_given, "-ss", "chunks size themselves");
	say_no_effect(init.anon_given, "-anon", "unnamed mappings are always recorded");
	if (!running)
		NRM_TRY(server_start_daemon(NULL, &options, true));
	error = client_command(&request);
	if (error && !running)
		nrm_error_free(CLIENT_COMMAND(.operation = COLLECTOR_FREE));
	return error;
}

static const struct command init_command = {
	.name = "init",
	.summary = "set up the buffer, and start a collector if none runs",
	.group = COMMANDS_CLASSIC,
	.options = { init_options },
	.run = run_init,
};
COMMAND_REGISTER(init_command);

static struct nrm_error *run_free(char **words G_GNUC_UNUSED, int *status G_GNUC_UNUSED)
{
	return CLIENT_COMMAND(.operation = COLLECTOR_FREE);
}

static const struct command free_command = {
	.name = "free",
	.summary = "stop, and release the buffer with what it holds",
	.group = COMMANDS_CLASSIC,
	.run = run_free,
};
COMMAND_REGISTER(free_command);

static struct nrm_error *switch_majors(enum collector_operation operation, char **words)
{
	uint64_t codes = 0;

	for (; *words; words++) {
		uint64_t code = TRACE_MAJOR_SAMPLES;

		if (g_ascii_strcasecmp(*words, "tprof") != 0)
			NRM_TRY(parse_count("a major code", *words, &code));
		if (code >= MAJOR_CODES)
			return nrm_error_new(
				"major code %s has no meaning today; swtrace-classic(1) lists "
				"those that do",
				*words);
		codes |= UINT64_C(1) << code;
	}
	return CLIENT_COMMAND(.operation = operation, .value = codes);
}

static struct nrm_error *run_enable(char **words, int *status G_GNUC_UNUSED)
{
	return switch_majors(COLLECTOR_ENABLE, words);
}

static const struct command enable_command = {
	.name = "enable",
	.arguments = "[MAJOR... | tprof]",
	.summary = "choose kinds of record; tprof chooses samples",
	.group = COMMANDS_CLASSIC,
	.run = run_enable,
};
COMMAND_REGISTER(enable_command);

static struct nrm_error *run_disable(char **words, int *status G_GNUC_UNUSED)
{
	return switch_majors(COLLECTOR_DISABLE, words);
}

static const struct command disable_command = {
	.name = "disable",
	.arguments = "[MAJOR... | tprof]",
	.summary = "leave out kinds of record, or all",
	.group = COMMANDS_CLASSIC,
	.run = run_disable,
};
COMMAND_REGISTER(disable_command);

static struct nrm_error *run_maj(char **words G_GNUC_UNUSED, int *status G_GNUC_UNUSED)
{
	return client_print(COLLECTOR_MAJORS);
}

static const struct command maj_command = {
	.name = "maj",
	.summary = "list the enabled kinds of record",
	.group = COMMANDS_CLASSIC,
	.run = run_maj,
};
COMMAND_REGISTER(maj_command);

static struct {
	bool counts, single_step, interrupts, ticks_given;
	uint64_t ticks;
} install;

static const struct option_spec install_options[] = {
	{ "intr", NULL, "trace inside interrupts too (driver)", OPTION_FLAG, &install.interrupts,
	  NULL },
	{ "c", "N", "with -intr: trace one timer tick in N (50)", OPTION_COUNT, &install.ticks,
	  &install.ticks_given },
	{ "i", NULL, "has no effect", OPTION_FLAG, &install.counts, NULL },
	{ "ss", NULL, "has no effect", OPTION_FLAG, &install.single_step, NULL },
	{ 0 },
};

static struct nrm_error *run_install(char **words G_GNUC_UNUSED, int *status G_GNUC_UNUSED)
{
	say_no_effect(install.counts, "-i", "instructions are always counted");
	say_no_effect(install.single_step, "-ss", "every instruction is always recorded");
	say_no_effect(install.ticks_given && !install.interrupts, "-c without -intr",
		      "timer ticks run untraced");
	if (install.ticks_given)
		NRM_TRY(CLIENT_COMMAND(.operation = COLLECTOR_SET_TICKS, .value = install.ticks));
	return CLIENT_COMMAND(.operation = COLLECTOR_INSTALL,
			      .value = install.interrupts ? ITRACE_INTERRUPTS : 0);
}

static const struct command install_command = {
	.name = "it_install",
	.alias = "itinit",
	.summary = "arm instruction tracing",
	.group = COMMANDS_CLASSIC,
	.options = { install_options },
	.run = run_install,
};
COMMAND_REGISTER(install_command);

static struct nrm_error *run_remove(char **words G_GNUC_UNUSED, int *status G_GNUC_UNUSED)
{
	return CLIENT_COMMAND(.operation = COLLECTOR_REMOVE);
}

static const struct command remove_command = {
	.name = "it_remove",
	.summary = "stop and disarm instruction tracing",
	.group = COMMANDS_CLASSIC,
	.run = run_remove,
};
COMMAND_REGISTER(remove_command);
