// SPDX-License-Identifier: MIT
/* perf_server: collects from monitored programs, shows them in a page and records them. */
#include <glib-unix.h>
#include <string.h>

#include "common/options.h"
#include "perfometer/server/alarm.h"
#include "perfometer/server/capture.h"
#include "perfometer/server/connection.h"
#include "perfometer/server/recorder.h"
#include "perfometer/server/replay.h"
#include "perfometer/server/web.h"

#define EXIT_TROUBLE 2
#define EXIT_DAMAGED 3
#define END_CHECK_MS 20

static struct {
	bool nogui, help, version;
	const char *port, *listen, *accept, *captures, *seconds, *instructions;
	GPtrArray *metrics, *alarms;
	double timeout;
} given = { .timeout = 300 };

static struct web_plan web;
static GMainLoop *loop;
static int exit_status;

static const struct option_spec options[] = {
	{ "nogui", NULL, "serve no page, and exit when all programs have ended", OPTION_FLAG,
	  .value = &given.nogui },
	{ "f", "FILE", "record an .nrm2 file", OPTION_TEXT, .value = &web.recording },
	{ "r", "FILE", "replay a recording in the page", OPTION_TEXT, .value = &web.replayed },
	{ "port", "N", "serve the page on this port (default: any free one)", OPTION_TEXT,
	  .value = &given.port },
	{ "listen", "ADDRESS", "serve the page on this address (default: 127.0.0.1)", OPTION_TEXT,
	  .value = &given.listen },
	{ "accept", "[ADDRESS:]PORT", "accept programs that have PERFOMETER_SERVER set",
	  OPTION_TEXT, .value = &given.accept },
	{ "metric", "NAME", "also measure this in every program; may be repeated", OPTION_TEXTS,
	  .value = &given.metrics },
	{ "alarm", "RULE", "such as 'memory>2G:pause' or 'cpu<50:profile'; may be repeated",
	  OPTION_TEXTS, .value = &given.alarms },
	{ "captures", "FOLDER", "save profiles and traces here (default: .)", OPTION_TEXT,
	  .value = &given.captures },
	{ "capture-time", "S", "how long a capture by -alarm lasts at most (default: 2)",
	  OPTION_TEXT, .value = &given.seconds },
	{ "capture-count", "N", "instructions in a trace by -alarm (default: 1M)", OPTION_TEXT,
	  .value = &given.instructions },
	{ "timeout", "S", "give up a program that is out of reach this long (default: 300)",
	  OPTION_SECONDS, .value = &given.timeout },
	{ "help", NULL, "show this help", OPTION_FLAG, .value = &given.help },
	{ "version", NULL, "show the version", OPTION_FLAG, .value = &given.version },
	{ 0 },
};

static void say(const char *line)
{
	fprintf(stderr, "perf_server: %s\n", line);
}

/* HOST PORT, HOST:PORT, or a PORT of this host. */
static struct nrm_error *add_programs(char **words)
{
	while (*words) {
		bool is_port = !(*words)[strspn(*words, G_CSET_DIGITS " ")];
		const char *colon = strchr(*words, ':');
		bool has_port = colon && (strstr(*words, "]:") || !strchr(colon + 1, ':'));
		struct wire_address address;
		struct program *program;

		if (is_port || has_port || !words[1]) {
			NRM_TRY(wire_address_parse("a program's address", *words++, &address));
		} else {
			NRM_TRY(wire_host_parse("a program's address", *words++, &address));
			NRM_TRY(wire_port_parse(address.host, *words++, &address.port));
		}
		NRM_TRY(connections_add(&address, &program));
	}
	return NULL;
}

static struct nrm_error *set_alarms_and_metrics(void)
{
	g_autoptr(json_t) limits = NULL;

	NRM_TRY(capture_limits(given.seconds, given.instructions, &limits));
	for (unsigned int i = 0; given.alarms && i < given.alarms->len; i++) {
		g_autoptr(json_t) alarm = NULL;

		NRM_TRY(alarm_parse(given.alarms->pdata[i], &alarm));
		if (given.nogui && !strcmp(wire_text(alarm, "action"), "pause"))
			return nrm_error_new(
				"with -nogui nobody could resume a program; end the alarm with :profile, :trace or :note");
		NRM_TRY(alarms_add(alarm, 0, limits));
	}
	for (unsigned int i = 0; given.metrics && i < given.metrics->len; i++) {
		g_autofree char *metric = NULL;

		NRM_TRY(metric_name_parse(given.metrics->pdata[i], &metric));
		connections_select(metric, true);
	}
	return NULL;
}

static struct nrm_error *start_collecting(char **words)
{
	struct wire_address address;

	if (given.nogui && !words[0] && !given.accept)
		return nrm_error_new(
			"-nogui has nothing to watch; give HOST PORT, or -accept PORT");
	NRM_TRY(connections_start(given.timeout));
	NRM_TRY(set_alarms_and_metrics());
	NRM_TRY(add_programs(words));
	if (!given.accept)
		return NULL;
	NRM_TRY(wire_address_parse("-accept", given.accept, &address));
	NRM_TRY(connections_accept(&address));
	fprintf(stderr, "perf_server: accepting programs on port %u\n", address.port);
	return NULL;
}

static struct nrm_error *start_replay(char **words)
{
	bool damaged = false;

	if (words[0] || given.nogui || web.recording || given.accept || given.alarms ||
	    given.metrics)
		return nrm_error_new(
			"-r only shows a recording in the page; leave out the programs, -nogui, -f, -accept, -alarm and -metric");
	NRM_TRY(replay_load(web.replayed, &damaged));
	exit_status = damaged ? EXIT_DAMAGED : 0;
	return NULL;
}

static struct nrm_error *start_page(const char **ret_url)
{
	NRM_TRY(wire_host_parse("-listen", given.listen ? given.listen : WIRE_LOOPBACK,
				&web.address));
	if (given.port)
		NRM_TRY(wire_port_parse("-port", given.port, &web.address.port));
	return web_start(&web, ret_url);
}

static gboolean quit(void *unused G_GNUC_UNUSED)
{
	g_main_loop_quit(loop);
	return G_SOURCE_CONTINUE;
}

static gboolean quit_when_all_ended(void *data)
{
	if (!programs->len || connections_active())
		return G_SOURCE_CONTINUE;
	for (unsigned int i = 0; i < programs->len; i++)
		if (((const struct program *)programs->pdata[i])->state == PROGRAM_LOST)
			exit_status = EXIT_TROUBLE;
	return quit(data);
}

static struct nrm_error *serve(char **words)
{
	const char *url = NULL;

	programs = g_ptr_array_new();
	loop = g_main_loop_new(NULL, false);
	program_on_note(say);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	g_unix_signal_add(SIGINT, quit, NULL);
	g_unix_signal_add(SIGTERM, quit, NULL);
	/* Under nohup it stays ignored. */
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
		g_unix_signal_add(SIGHUP, quit, NULL);
	NRM_TRY(web.replayed ? start_replay(words) : start_collecting(words));
	NRM_TRY(captures_start(given.captures, !given.nogui));
	if (given.nogui)
		g_timeout_add(END_CHECK_MS, quit_when_all_ended, NULL);
	else
		NRM_TRY(start_page(&url));
	if (web.recording)
		NRM_TRY(recorder_open(web.recording));
	if (url)
		printf("%s\n", url);
	fflush(stdout);
	g_main_loop_run(loop);
	return recorder_close();
}

static struct nrm_error *run(char **words)
{
	const struct option_spec *const tables[] = { options, NULL };

	NRM_TRY(options_parse("perf_server", tables, OPTIONS_ANYWHERE, words));
	if (given.help) {
		puts("usage: perf_server [OPTION...] [HOST PORT]...\n"
		     "Shows running programs live, in the page whose address it prints.");
		options_print(stdout, options, "-");
		return NULL;
	}
	if (given.version) {
		puts("perf_server (pitrace) " PITRACE_VERSION);
		return NULL;
	}
	return serve(words);
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
	struct nrm_error *error = run(argv + 1);

	if (!error)
		return exit_status;
	say(nrm_error_message(error));
	nrm_error_free(error);
	return EXIT_TROUBLE;
}
