// SPDX-License-Identifier: MIT
#include "perfometer/agent/monitor.h"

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
#include "perfometer/agent/watchers.h"

#define MIN_SAMPLE_SECONDS 0.001
#define SIGNAL_CHECK_MS 100
#define LINGER_CHECK_MS 10
/* After the end, how long to wait for a monitor that makes no progress. A user may be waiting too.
 */
#define COMMAND_LINGER_SECONDS 4
#define LIBRARY_LINGER_SECONDS 20

static struct {
	const struct monitor_plan *plan;
	struct mpi_job job;
	struct wire_address address;
	GMainLoop *loop;
	struct nrm_error *failure;
	json_t *hello;
	int timer_fd;
	bool begun, ended, exited;
	bool delivered; /* The end has gone to every monitor that will get it. */
	char *end_reason;
	int status;
	double last_sample, request_covers_until, end_time;
	bool disturbed; /* By a pause or capture since the last sample, so alarms look away. */
	struct pause *pause;
	char *pause_reason;
	guint signal_check;
	struct watcher *pause_holder; /* Also while the pause is lifted for a capture. */
	struct watcher *capture_receiver;
} monitor;

/* Consumes the error. */
static void note_failure(struct nrm_error *error)
{
	if (error)
		journal_note("error", "%s", nrm_error_message(error));
	nrm_error_free(error);
}

/* Also before any change, so that no sample is part one thing and part another. */
static void take_sample(void)
{
	g_autoptr(json_t) values = NULL;
	double now, span;

	if (!monitor.begun || monitor.ended)
		return;
	/* A rate over next to no time would mean nothing. */
	if (journal_now() - monitor.last_sample < MIN_SAMPLE_SECONDS)
		g_usleep(MIN_SAMPLE_SECONDS * G_USEC_PER_SEC);
	library_read_marks();
	library_read_counters();
	now = journal_now();
	span = now - monitor.last_sample;
	monitor.last_sample = now;
	values = metrics_take(span);
	journal_add(wire_message(WIRE_SAMPLE, "{sf sb sO}", "span", span, "paused",
				 monitor.pause != NULL, "values", values),
		    now);
	if (!monitor.disturbed)
		alarms_observe(values, span);
	monitor.disturbed = monitor.pause || capture_running();
}

static void sample_and_report(void)
{
	g_autoptr(json_t) values = NULL;

	take_sample();
	values = alarms_take_values();
	watchers_check_alarms(values);
	watchers_update();
}

static gboolean serve_request(void *unused G_GNUC_UNUSED)
{
	monitor.request_covers_until = journal_now() + 1 / monitor.plan->rate;
	if (library_asks_to_stop())
		monitor_end("called stop_perfometer()");
	else
		sample_and_report();
	return G_SOURCE_CONTINUE;
}

/* A tick between a program's own samples would cut its steps, and its counts, into uneven parts. */
static gboolean tick(int fd, GIOCondition condition G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
	uint64_t ticks;

	if (read(fd, &ticks, sizeof(ticks)) > 0 && journal_now() >= monitor.request_covers_until)
		sample_and_report();
	return G_SOURCE_CONTINUE;
}

/* Ticks fall on multiples of the period, so those of one host reach the server together. */
static void start_ticking(void)
{
	uint64_t period = 1e9 / monitor.plan->rate;
	uint64_t first = (g_get_monotonic_time() * 1000 / period + 1) * period;
	struct itimerspec times = { .it_interval = { period / 1000000000, period % 1000000000 },
				    .it_value = { first / 1000000000, first % 1000000000 } };

	timerfd_settime(monitor.timer_fd, TFD_TIMER_ABSTIME, &times, NULL);
	g_unix_fd_add(monitor.timer_fd, G_IO_IN, tick, NULL);
}

static gboolean check_signals(void *unused G_GNUC_UNUSED)
{
	if (pause_blocks_a_signal(monitor.pause))
		monitor_resume("it was sent a signal to end");
	return G_SOURCE_CONTINUE;
}

static void lift_pause(void)
{
	if (!monitor.pause)
		return;
	take_sample();
	g_clear_handle_id(&monitor.signal_check, g_source_remove);
	g_clear_pointer(&monitor.pause, pause_end);
	monitor.disturbed = false;
}

static void apply_pause(void)
{
	if (capture_running())
		return;
	take_sample();
	json_decref(alarms_take_values());
	note_failure(pause_begin(monitor.plan->pid, &monitor.pause));
	monitor.disturbed = true;
	if (monitor.pause)
		monitor.signal_check = g_timeout_add(SIGNAL_CHECK_MS, check_signals, NULL);
	else
		monitor.pause_holder = NULL;
	watchers_update();
}

void monitor_pause(struct watcher *holder, const char *why)
{
	if (!monitor.begun || monitor.ended || monitor.pause)
		return;
	monitor.pause_holder = holder;
	g_free(monitor.pause_reason);
	monitor.pause_reason = g_strdup(why);
	apply_pause();
}

void monitor_resume(const char *why)
{
	lift_pause();
	if (monitor.pause_holder && why)
		journal_note("info", "resumed, because %s", why);
	monitor.pause_holder = NULL;
	watchers_update();
}

json_t *monitor_status(void)
{
	return wire_message(WIRE_STATUS, "{sb ss ss}", "paused", monitor.pause != NULL, "why",
			    monitor.pause ? monitor.pause_reason : "", "capturing",
			    capture_running() ? capture_running() : "");
}

void monitor_select(const char *metric, bool on)
{
	if (monitor.ended)
		return;
	take_sample();
	note_failure(metrics_select(metric, on));
	if (on && metrics_problem(metric))
		journal_note("error", "%s is unavailable: %s", metric, metrics_problem(metric));
	watchers_update();
}

static void add_end(void);

static void captured(const char *kind, int fd, struct nrm_error *error)
{
	if (!error)
		error = watchers_offer_file(monitor.capture_receiver, kind, fd);
	if (error)
		journal_note("error", "no %s was taken: %s", kind, nrm_error_message(error));
	nrm_error_free(error);
	if (monitor.ended)
		add_end();
	else if (monitor.pause_holder)
		apply_pause();
	watchers_update();
}

void monitor_capture(struct watcher *receiver, const struct capture_request *request)
{
	struct nrm_error *error;

	if (!monitor.begun || monitor.ended)
		return;
	if (capture_running()) {
		journal_note("error", "a %s is being taken; wait for it to end", capture_running());
	} else {
		/* A paused program has nothing to show. It is paused again afterwards. */
		lift_pause();
		monitor.disturbed = true;
		monitor.capture_receiver = receiver;
		error = capture_begin(monitor.plan->pid, request, captured);
		if (error)
			captured(request->kind, -1, error);
	}
	watchers_update();
}

void monitor_watcher_gone(const struct watcher *watcher)
{
	if (monitor.capture_receiver == watcher)
		monitor.capture_receiver = NULL;
	if (monitor.pause_holder == watcher)
		monitor_resume("the monitor that paused it was lost");
}

static gboolean leave_when_done(void *unused G_GNUC_UNUSED)
{
	double patience =
		monitor.plan->from_library ? LIBRARY_LINGER_SECONDS : COMMAND_LINGER_SECONDS;

	if (relays_open() ||
	    (watchers_expect_more() &&
	     journal_now() < MAX(monitor.end_time, watchers_last_progress()) + patience))
		return G_SOURCE_CONTINUE;
	watchers_stop();
	if (!monitor.plan->launch || monitor.exited)
		g_main_loop_quit(monitor.loop);
	monitor.delivered = true;
	return G_SOURCE_REMOVE;
}

static void add_end(void)
{
	monitor.end_time = journal_now();
	journal_add(wire_message(WIRE_END, "{ss}", "text", monitor.end_reason), monitor.end_time);
	watchers_finish();
	g_timeout_add(LINGER_CHECK_MS, leave_when_done, NULL);
}

static void let_program_run(void);

void monitor_end(const char *why)
{
	if (monitor.ended)
		return;
	if (!monitor.exited)
		let_program_run();
	take_sample();
	monitor.ended = true;
	monitor.end_reason = g_strdup(why);
	monitor_resume(NULL);
	metrics_stop();
	timerfd_settime(monitor.timer_fd, 0, &(struct itimerspec){ 0 }, NULL);
	if (library_asks_to_stop() && !monitor.job.peers)
		watchers_stop_listening();
	library_stopped();
	capture_hurry();
	if (!capture_running())
		add_end();
}

static gboolean process_exited(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED,
			       void *unused G_GNUC_UNUSED)
{
	g_autofree char *why = NULL;

	monitor.exited = true;
	monitor_resume(NULL);
	if (!monitor.plan->launch || waitpid(monitor.plan->pid, &monitor.status, 0) < 0)
		why = g_strdup("exited");
	else if (WIFSIGNALED(monitor.status))
		why = g_strdup_printf("was killed by SIG%s",
				      sigabbrev_np(WTERMSIG(monitor.status)) ?: "RT");
	else
		why = g_strdup_printf("exited with status %d", WEXITSTATUS(monitor.status));
	if (monitor.delivered)
		g_main_loop_quit(monitor.loop);
	monitor_end(why);
	return G_SOURCE_REMOVE;
}

static gboolean signalled(int fd, GIOCondition condition G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
	struct signalfd_siginfo signal;

	if (read(fd, &signal, sizeof(signal)) < 0)
		return G_SOURCE_CONTINUE;
	if (!monitor.plan->launch)
		monitor_end("is no longer monitored");
	else if (signal.ssi_code != SI_KERNEL && !monitor.exited)
		/* What the terminal sends has reached the command already. */
		kill(monitor.plan->pid, signal.ssi_signo);
	return G_SOURCE_CONTINUE;
}

/* A pipe on the program's standard error must close when the program closes it. */
static void release_standard_error(void)
{
	if (monitor.plan->from_library)
		dup2(STDOUT_FILENO, STDERR_FILENO);
}

static void begin(void)
{
	if (monitor.begun)
		return;
	monitor.begun = true;
	journal_start_clock();
	json_decref(metrics_take(1));
	if (monitor.plan->launch && !monitor.exited)
		monitor.failure = launch_release(monitor.plan->launch);
	if (monitor.failure)
		g_main_loop_quit(monitor.loop);
	monitor.hello = details_describe(monitor.plan->pid, monitor.plan->command, &monitor.job);
	start_ticking();
}

static void let_program_run(void)
{
	begin();
	if (!monitor.ended)
		library_release(monitor.plan->dials ? 0 : monitor.address.port, serve_request);
}

json_t *monitor_hello(void)
{
	json_t *hello;

	begin();
	hello = json_copy(monitor.hello);
	json_object_set_new(hello, "now", json_real(journal_now()));
	return hello;
}

void monitor_watched(void)
{
	relays_await_all(let_program_run);
}

void monitor_dialed(const struct nrm_error *error)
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
	int pid_fd = syscall(SYS_pidfd_open, monitor.plan->pid, 0), signal_fd;
	sigset_t signals;

	if (pid_fd < 0)
		return nrm_error_remedy(
			nrm_error_os(errno, "cannot watch process %d", monitor.plan->pid),
			"give the id of a running process");
	sigemptyset(&signals);
	for (unsigned int i = 0; i < G_N_ELEMENTS(handled); i++)
		sigaddset(&signals, handled[i]);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	monitor.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (signal_fd < 0 || monitor.timer_fd < 0)
		return nrm_error_os(errno, "cannot set up timers and signals");
	g_unix_fd_add(pid_fd, G_IO_IN, process_exited, NULL);
	g_unix_fd_add(signal_fd, G_IO_IN, signalled, NULL);
	return NULL;
}

static void warn_of_unavailable_metrics(void)
{
	g_auto(GStrv) names = metrics_split_names(monitor.plan->metrics);

	for (char **name = names; *name && !monitor.job.rank; name++)
		if (metrics_problem(*name))
			fprintf(stderr, "perfometer: %s is unavailable: %s\n", *name,
				metrics_problem(*name));
}

static struct nrm_error *set_up(const struct monitor_plan *plan)
{
	static struct wire_key key;

	if (plan->from_library)
		NRM_TRY(library_attach(&monitor.job));
	/* Only rank 0's port is announced; the others take any. */
	if (monitor.job.rank && !plan->dials)
		monitor.address.port = 0;
	wire_raise_file_limit();
	journal_open(plan->backlog_bytes);
	NRM_TRY(watch_process_and_signals());
	NRM_TRY(wire_key_load(&key));
	NRM_TRY(metrics_start(plan->pid, plan->metrics));
	warn_of_unavailable_metrics();
	if (plan->dials) {
		watchers_dial(&monitor.address, &key);
		return NULL;
	}
	NRM_TRY(watchers_listen(&monitor.address, &key));
	relays_start(monitor.job.peers, &monitor.address, &key);
	if (!monitor.job.rank)
		fprintf(stderr, "perfometer: listening on port %u\n", monitor.address.port);
	release_standard_error();
	return NULL;
}

struct nrm_error *monitor_run(const struct monitor_plan *plan, int *status)
{
	monitor.plan = plan;
	monitor.address = plan->address;
	NRM_TRY(set_up(plan));
	monitor.loop = g_main_loop_new(NULL, false);
	if (!plan->wait)
		let_program_run();
	else if (monitor.job.rank && !plan->dials)
		/* It goes on to wait for rank 0 in MPI. */
		library_release(monitor.address.port, serve_request);
	if (!monitor.failure)
		g_main_loop_run(monitor.loop);
	*status = monitor.status;
	return monitor.failure;
}
