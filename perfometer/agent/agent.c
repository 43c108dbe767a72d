// SPDX-License-Identifier: MIT
#include "perfometer/agent/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "perfometer/agent/alarms.h"
#include "perfometer/agent/details.h"
#include "perfometer/agent/journal.h"
#include "perfometer/agent/metrics.h"
#include "perfometer/agent/pause.h"
#include "perfometer/agent/relay.h"
#include "perfometer/agent/server_links.h"

#define MIN_SAMPLE_SECONDS 0.001
#define SIGNAL_CHECK_MS 100
#define LINGER_CHECK_MS 10
/* After the end, how long to wait for a server that makes no progress. A user may be waiting too.
 */
#define COMMAND_LINGER_SECONDS 4
#define LIBRARY_LINGER_SECONDS 20

static struct {
	const struct agent_plan *plan;
	struct mpi_job job;
	struct wire_address address;
	GMainLoop *loop;
	struct nrm_error *failure;
	json_t *hello;
	int timer_fd;
	bool begun, ended, exited;
	bool delivered; /* The end has gone to every server that will get it. */
	char *end_reason;
	int status;
	double last_reading; /* What it read after `last_sample` is yet to go into a sample. */
	double last_sample, request_covers_until, end_time;
	bool disturbed; /* By a pause or capture since the last sample, so alarms look away. */
	struct pause *pause;
	char *pause_reason;
	guint signal_check;
	struct server_link *pause_holder; /* Also while the pause is lifted for a capture. */
	struct server_link *capture_receiver;
} agent;

/* Consumes the error. */
static void note_failure(struct nrm_error *error)
{
	if (error)
		journal_note("error", "%s", nrm_error_message(error));
	nrm_error_free(error);
}

/* Adds a sample up to a time that is no later than the last reading. */
static void add_sample(double end)
{
	double span = end - agent.last_sample;
	g_autoptr(json_t) values =
		metrics_take(span, span / (agent.last_reading - agent.last_sample));

	if (!values)
		return;
	agent.last_sample = end;
	journal_add(wire_message(WIRE_SAMPLE, "{sf sb sO}", "span", span, "paused",
				 agent.pause != NULL, "values", values),
		    end);
	if (!agent.disturbed)
		alarms_observe(values, span);
}

/*
 * Samples end at marks. Unless `up_to_now`, the moment since the last of them is left for the next
 * sample: alone, it would cut the new phase, and its counts, into uneven parts.
 */
static void read_metrics(bool up_to_now)
{
	double before = agent.last_sample, now;

	if (!agent.begun || agent.ended)
		return;
	/* A rate over next to no time would mean nothing. */
	if (journal_now() - agent.last_reading < MIN_SAMPLE_SECONDS)
		g_usleep(MIN_SAMPLE_SECONDS * G_USEC_PER_SEC);
	now = library_read();
	metrics_measure(now - agent.last_reading);
	agent.last_reading = now;
	library_take_marks(add_sample);
	if (up_to_now || agent.last_sample == before) {
		library_report_counters();
		add_sample(now);
	}
	agent.disturbed = agent.pause || capture_running();
}

/* Before any change, so that no sample is part one thing and part another. */
static void take_sample(void)
{
	read_metrics(true);
}

static void sample_and_report(bool up_to_now)
{
	g_autoptr(json_t) values = NULL;

	read_metrics(up_to_now);
	values = alarms_take_values();
	server_links_check_alarms(values);
	server_links_update();
}

static void serve_request(bool wants_sample)
{
	agent.request_covers_until = journal_now() + 1 / agent.plan->rate;
	if (library_asks_to_stop())
		agent_end("called stop_perfometer()");
	else
		sample_and_report(wants_sample);
}

/* A tick between a program's own samples would cut its steps, and its counts, into uneven parts. */
static gboolean tick(int fd, GIOCondition condition G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
	uint64_t ticks;

	if (read(fd, &ticks, sizeof(ticks)) > 0 && journal_now() >= agent.request_covers_until)
		sample_and_report(false);
	return G_SOURCE_CONTINUE;
}

/* Ticks fall on multiples of the period, so those of one host reach the server together. */
static void start_ticking(void)
{
	uint64_t period = 1e9 / agent.plan->rate;
	uint64_t first = (g_get_monotonic_time() * 1000 / period + 1) * period;
	struct itimerspec times = { .it_interval = { period / 1000000000, period % 1000000000 },
				    .it_value = { first / 1000000000, first % 1000000000 } };

	timerfd_settime(agent.timer_fd, TFD_TIMER_ABSTIME, &times, NULL);
	g_unix_fd_add(agent.timer_fd, G_IO_IN, tick, NULL);
}

static gboolean check_signals(void *unused G_GNUC_UNUSED)
{
	if (pause_blocks_a_signal(agent.pause))
		agent_resume("it was sent a signal to end");
	return G_SOURCE_CONTINUE;
}

static void lift_pause(void)
{
	if (!agent.pause)
		return;
	take_sample();
	g_clear_handle_id(&agent.signal_check, g_source_remove);
	g_clear_pointer(&agent.pause, pause_end);
	agent.disturbed = false;
}

static void apply_pause(void)
{
	if (capture_running())
		return;
	take_sample();
	json_decref(alarms_take_values());
	note_failure(pause_begin(agent.plan->pid, &agent.pause));
	agent.disturbed = true;
	if (agent.pause)
		agent.signal_check = g_timeout_add(SIGNAL_CHECK_MS, check_signals, NULL);
	else
		agent.pause_holder = NULL;
	server_links_update();
}

void agent_pause(struct server_link *holder, const char *why)
{
	if (!agent.begun || agent.ended || agent.pause)
		return;
	agent.pause_holder = holder;
	g_free(agent.pause_reason);
	agent.pause_reason = g_strdup(why);
	apply_pause();
}

void agent_resume(const char *why)
{
	lift_pause();
	if (agent.pause_holder && why)
		journal_note("info", "resumed, because %s", why);
	agent.pause_holder = NULL;
	server_links_update();
}

json_t *agent_status(void)
{
	return wire_message(WIRE_STATUS, "{sb ss ss}", "paused", agent.pause != NULL, "why",
			    agent.pause ? agent.pause_reason : "", "capturing",
			    capture_running() ? capture_running() : "");
}

void agent_select(const char *metric, bool on)
{
	if (agent.ended)
		return;
	take_sample();
	note_failure(metrics_select(metric, on));
	if (on && metrics_problem(metric))
		journal_note("error", "%s is unavailable: %s", metric, metrics_problem(metric));
	server_links_update();
}

static void add_end(void);

static void captured(const char *kind, int fd, struct nrm_error *error)
{
	if (!error)
		error = server_links_offer_file(agent.capture_receiver, kind, fd);
	if (error)
		journal_note("error", "no %s was taken: %s", kind, nrm_error_message(error));
	nrm_error_free(error);
	if (agent.ended)
		add_end();
	else if (agent.pause_holder)
		apply_pause();
	server_links_update();
}

void agent_capture(struct server_link *receiver, const struct capture_request *request)
{
	struct nrm_error *error;

	if (!agent.begun || agent.ended)
		return;
	if (capture_running()) {
		journal_note("error", "a %s is being taken; wait for it to end", capture_running());
	} else {
		/* A paused program has nothing to show. It is paused again afterwards. */
		lift_pause();
		agent.disturbed = true;
		agent.capture_receiver = receiver;
		error = capture_begin(agent.plan->pid, request, captured);
		if (error)
			captured(request->kind, -1, error);
	}
	server_links_update();
}

void agent_server_gone(const struct server_link *server)
{
	if (agent.capture_receiver == server)
		agent.capture_receiver = NULL;
	if (agent.pause_holder == server)
		agent_resume("the server that paused it was lost");
}

static gboolean leave_when_done(void *unused G_GNUC_UNUSED)
{
	double patience =
		agent.plan->from_library ? LIBRARY_LINGER_SECONDS : COMMAND_LINGER_SECONDS;

	if (relays_open() ||
	    (server_links_expect_more() &&
	     journal_now() < MAX(agent.end_time, server_links_last_progress()) + patience))
		return G_SOURCE_CONTINUE;
	server_links_stop();
	if (!agent.plan->launch || agent.exited)
		g_main_loop_quit(agent.loop);
	agent.delivered = true;
	return G_SOURCE_REMOVE;
}

static void add_end(void)
{
	agent.end_time = journal_now();
	journal_add(wire_message(WIRE_END, "{ss}", "text", agent.end_reason), agent.end_time);
	server_links_finish();
	g_timeout_add(LINGER_CHECK_MS, leave_when_done, NULL);
}

static void let_program_run(void);

void agent_end(const char *why)
{
	if (agent.ended)
		return;
	if (!agent.exited)
		let_program_run();
	take_sample();
	agent.ended = true;
	agent.end_reason = g_strdup(why);
	agent_resume(NULL);
	metrics_stop();
	timerfd_settime(agent.timer_fd, 0, &(struct itimerspec){ 0 }, NULL);
	if (library_asks_to_stop() && !agent.job.peers)
		server_links_stop_listening();
	library_stopped();
	capture_hurry();
	if (!capture_running())
		add_end();
}

static gboolean process_exited(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED,
			       void *unused G_GNUC_UNUSED)
{
	g_autofree char *why = NULL;

	agent.exited = true;
	agent_resume(NULL);
	if (!agent.plan->launch || waitpid(agent.plan->pid, &agent.status, 0) < 0)
		why = g_strdup("exited");
	else if (WIFSIGNALED(agent.status))
		why = g_strdup_printf("was killed by SIG%s",
				      sigabbrev_np(WTERMSIG(agent.status)) ?: "RT");
	else
		why = g_strdup_printf("exited with status %d", WEXITSTATUS(agent.status));
	if (agent.delivered)
		g_main_loop_quit(agent.loop);
	agent_end(why);
	return G_SOURCE_REMOVE;
}

static gboolean signalled(int fd, GIOCondition condition G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
	struct signalfd_siginfo signal;

	if (read(fd, &signal, sizeof(signal)) < 0)
		return G_SOURCE_CONTINUE;
	if (!agent.plan->launch)
		agent_end("is no longer monitored");
	else if (signal.ssi_code != SI_KERNEL && !agent.exited)
		/* What the terminal sends has reached the command already. */
		kill(agent.plan->pid, signal.ssi_signo);
	return G_SOURCE_CONTINUE;
}

/* A pipe on the program's standard error must close when the program closes it. */
static void release_standard_error(void)
{
	if (agent.plan->from_library)
		dup2(STDOUT_FILENO, STDERR_FILENO);
}

static void begin(void)
{
	if (agent.begun)
		return;
	agent.begun = true;
	journal_start_clock();
	metrics_measure(1);
	json_decref(metrics_take(1, 1));
	if (agent.plan->launch && !agent.exited)
		agent.failure = launch_release(agent.plan->launch);
	if (agent.failure)
		g_main_loop_quit(agent.loop);
	agent.hello = details_describe(agent.plan->pid, agent.plan->command, &agent.job);
	start_ticking();
}

static void let_program_run(void)
{
	begin();
	if (!agent.ended)
		library_release(agent.plan->dials ? 0 : agent.address.port, serve_request);
}

json_t *agent_hello(void)
{
	json_t *hello;

	begin();
	hello = json_copy(agent.hello);
	json_object_set_new(hello, "now", json_real(journal_now()));
	return hello;
}

void agent_watched(void)
{
	relays_await_all(let_program_run);
}

void agent_dialed(const struct nrm_error *error)
{
	static bool reported;

	if (error && !reported)
		fprintf(stderr, "perfometer: %s; trying again every second\n",
			nrm_error_message(error));
	reported = true;
	release_standard_error();
}

static struct nrm_error *watch_process_and_signals(void)
{
	static const int handled[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	int pid_fd = syscall(SYS_pidfd_open, agent.plan->pid, 0), signal_fd;
	sigset_t signals;

	if (pid_fd < 0)
		return nrm_error_remedy(
			nrm_error_os(errno, "cannot watch process %d", agent.plan->pid),
			"give the id of a running process");
	sigemptyset(&signals);
	for (unsigned int i = 0; i < G_N_ELEMENTS(handled); i++)
		sigaddset(&signals, handled[i]);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	agent.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (signal_fd < 0 || agent.timer_fd < 0)
		return nrm_error_os(errno, "cannot set up timers and signals");
	g_unix_fd_add(pid_fd, G_IO_IN, process_exited, NULL);
	g_unix_fd_add(signal_fd, G_IO_IN, signalled, NULL);
	return NULL;
}

static void warn_of_unavailable_metrics(void)
{
	g_auto(GStrv) names = metrics_split_names(agent.plan->metrics);

	for (char **name = names; *name && !agent.job.rank; name++)
		if (metrics_problem(*name))
			fprintf(stderr, "perfometer: %s is unavailable: %s\n", *name,
				metrics_problem(*name));
}

static struct nrm_error *set_up(const struct agent_plan *plan)
{
	static struct wire_key key;

	if (plan->from_library)
		NRM_TRY(library_attach(&agent.job));
	/* Only rank 0's port is announced; the others take any. */
	if (agent.job.rank && !plan->dials)
		agent.address.port = 0;
	wire_raise_file_limit();
	journal_open(plan->backlog_bytes);
	NRM_TRY(watch_process_and_signals());
	NRM_TRY(wire_key_load(&key));
	NRM_TRY(metrics_start(plan->pid, plan->metrics));
	warn_of_unavailable_metrics();
	if (plan->dials) {
		server_links_dial(&agent.address, &key);
		return NULL;
	}
	NRM_TRY(server_links_listen(&agent.address, &key));
	relays_start(agent.job.peers, &agent.address, &key);
	if (!agent.job.rank)
		fprintf(stderr, "perfometer: listening on port %u\n", agent.address.port);
	release_standard_error();
	return NULL;
}

struct nrm_error *agent_run(const struct agent_plan *plan, int *status)
{
	agent.plan = plan;
	agent.address = plan->address;
	NRM_TRY(set_up(plan));
	agent.loop = g_main_loop_new(NULL, false);
	if (!plan->wait)
		let_program_run();
	else if (agent.job.rank && !plan->dials)
		/* It goes on to wait for rank 0 in MPI. */
		library_release(agent.address.port, serve_request);
	if (!agent.failure)
		g_main_loop_run(agent.loop);
	*status = agent.status;
	return agent.failure;
}
