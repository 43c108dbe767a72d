// SPDX-License-Identifier: MIT
/* swtrace monitor: its options, which perfometer() takes from the environment. */
#include <glib.h>
#include <string.h>
#include <unistd.h>

#include "common/parse.h"
#include "swtrace/commands/command.h"
#include "perfometer/agent/agent.h"
#include "swtrace/system/process.h"

#define DEFAULT_RATE 10
#define MIN_RATE 0.1
#define MAX_RATE 200
#define DEFAULT_BACKLOG_BYTES (4 << 20)

static struct {
	const char *pid, *port, *listen, *server, *rate, *metrics, *backlog;
	bool wait, from_library;
} given;

static const struct option_spec options[] = {
	{ "pid", "PID", "watch a running process", OPTION_TEXT, .value = &given.pid },
	{ "port", "N", "listen on this port (default: any free one)", OPTION_TEXT,
	  .value = &given.port },
	{ "listen", "ADDRESS", "listen on this address (default: 127.0.0.1)", OPTION_TEXT,
	  .value = &given.listen },
	{ "server", "HOST:PORT", "connect to `perf_server -accept` instead of listening",
	  OPTION_TEXT, .value = &given.server },
	{ "wait", NULL, "start the command only once a server is there", OPTION_FLAG,
	  .value = &given.wait },
	{ "rate", "HZ", "samples a second (default: 10)", OPTION_TEXT, .value = &given.rate },
	{ "metrics", "NAME,...", "measure these at first, such as cpu,memory,PAPI_FP_OPS",
	  OPTION_TEXT, .value = &given.metrics },
	{ "backlog", "BYTES", "keep this much for a server that is away (default: 4M)", OPTION_TEXT,
	  .value = &given.backlog },
	{ "from-library", NULL, "how perfometer() starts this command", OPTION_FLAG,
	  .value = &given.from_library },
	{ 0 },
};

struct setting {
	const char *name; /* Where it came from, for messages. */
	const char *text; /* NULL when it is not set. */
};

static struct setting setting(const char *option, const char *text, const char *variable)
{
	const char *value = g_getenv(variable);

	if (text)
		return (struct setting){ option, text };
	return (struct setting){ variable,
				 value && value[strspn(value, " \t\r\n")] ? value : NULL };
}

static struct nrm_error *plan_address(struct agent_plan *plan)
{
	struct setting server = setting("--server", given.server, "PERFOMETER_SERVER");
	struct setting listen = setting("--listen", given.listen, "PERFOMETER_LISTEN");
	struct setting port = setting("--port", given.port, "PERFOMETER_PORT");

	if (given.server && (given.listen || given.port))
		return nrm_error_new(
			"--server connects instead of listening; leave out --port and --listen");
	plan->dials = server.text && !given.listen && !given.port;
	if (plan->dials)
		return wire_address_parse(server.name, server.text, &plan->address);
	NRM_TRY(wire_host_parse(listen.name, listen.text ? listen.text : WIRE_LOOPBACK,
				&plan->address));
	return port.text ? wire_port_parse(port.name, port.text, &plan->address.port) : NULL;
}

static struct nrm_error *plan_wait(struct agent_plan *plan)
{
	static const char *const yes[] = { "1", "yes", "true", "on", NULL };
	static const char *const no[] = { "0", "no", "false", "off", NULL };
	struct setting wait = setting("--wait", given.wait ? "1" : NULL, "PERFOMETER_WAIT");
	g_autofree char *word = wait.text ? g_strstrip(g_ascii_strdown(wait.text, -1)) : NULL;

	if (word && !g_strv_contains(yes, word) && !g_strv_contains(no, word))
		return nrm_error_new("%s is \"%s\"; set it to 0 or 1", wait.name, word);
	plan->wait = word ? g_strv_contains(yes, word) : plan->from_library && !plan->dials;
	return NULL;
}

static struct nrm_error *plan_sampling(struct agent_plan *plan)
{
	struct setting rate = setting("--rate", given.rate, "PERFOMETER_RATE");
	struct setting backlog = setting("--backlog", given.backlog, "PERFOMETER_BACKLOG");

	plan->metrics = setting("--metrics", given.metrics, "PERFOMETER_METRICS").text;
	if (rate.text)
		NRM_TRY(parse_number(rate.name, rate.text, &plan->rate));
	if (plan->rate < MIN_RATE || plan->rate > MAX_RATE)
		return nrm_error_new("%s is out of range; give %g to %d samples a second",
				     rate.name, MIN_RATE, MAX_RATE);
	return backlog.text ? parse_bytes(backlog.name, backlog.text, &plan->backlog_bytes) : NULL;
}

static struct nrm_error *monitor_command(char **words, struct agent_plan plan, int *status)
{
	struct launch launch;
	struct nrm_error *error;

	NRM_TRY(launch_prepare(words, NULL, &launch));
	/* Under Yama this lets our children take its profile or trace. */
	launch_allow_tracer(&launch, getpid());
	plan.command = words;
	plan.launch = &launch;
	plan.pid = launch.pid;
	error = agent_run(&plan, status);
	if (error)
		launch_cancel(&launch);
	return error;
}

static struct nrm_error *find_target(pid_t *ret)
{
	g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
	struct process_id process;

	NRM_TRY(process_parse_pids(given.pid, pids));
	if (pids->len != 1)
		return nrm_error_new("--pid takes one process; run swtrace monitor once for each");
	NRM_TRY(process_find(g_array_index(pids, pid_t, 0), &process));
	*ret = process.pid;
	return NULL;
}

static struct nrm_error *run(char **words, int *status)
{
	struct agent_plan plan = { .from_library = given.from_library,
				   .rate = DEFAULT_RATE,
				   .backlog_bytes = DEFAULT_BACKLOG_BYTES };

	if (!words[0] == !given.pid)
		return nrm_error_new(
			"swtrace monitor watches one thing; give either -- COMMAND or --pid PID");
	NRM_TRY(plan_address(&plan));
	NRM_TRY(plan_wait(&plan));
	NRM_TRY(plan_sampling(&plan));
	if (words[0])
		return monitor_command(words, plan, status);
	NRM_TRY(find_target(&plan.pid));
	return agent_run(&plan, status);
}

static const struct command monitor_command_entry = {
	.name = "monitor",
	.arguments = "(-- COMMAND... | --pid PID)",
	.summary = "show a program's rates live in perf_server",
	.group = COMMANDS_ONE_STEP,
	.options = { options },
	.order = OPTIONS_FIRST,
	.run = run,
};
COMMAND_REGISTER(monitor_command_entry);
