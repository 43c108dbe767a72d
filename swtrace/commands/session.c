// SPDX-License-Identifier: MIT
/* The front process of a one-step command: the command's parent, and the collector's. */
#include "swtrace/commands/session.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "swtrace/collector/directory.h"
#include "swtrace/collector/server.h"
#include "swtrace/commands/command.h"
#include "swtrace/commands/function_check.h"
#include "swtrace/collector/engine_choice.h"
#include "swtrace/system/first_frame.h"
#include "swtrace/system/launch.h"
#include "swtrace/system/process.h"
#include "swtrace/system/program.h"
#include "swtrace/tracer/arch.h"

/* How long a command may take to die of a signal that was perhaps sent to it as well as to us. */
#define GRACE_MS 500
#define MACHINE_GRACE_MS 3000

struct session {
	const struct session_plan *plan;
	struct collector_config config;
	char *directory;
	char *command_line;
	char *stream; /* The name of our standard output, when the trace goes there. */
	char **wrapped;
	GArray *pids;
	struct launch launch; /* Its pid is 0 when there is no command, or no longer. */
	struct server server;
	int signals;
	int status;
	int interruption; /* A signal. */
	gint64 interrupted_at;
	bool insisted; /* Another came later. */
	bool from_terminal; /* The terminal sent it, so the command has it too. */
	bool progress_shown;
};

static bool has_command(const struct session_plan *plan)
{
	return plan->command && plan->command[0];
}

static struct nrm_error *find_pids(struct session *session)
{
	const GPtrArray *texts = session->plan->pids;
	struct process_id process;

	for (unsigned int i = 0; i < texts->len; i++)
		NRM_TRY(process_parse_pids(texts->pdata[i], session->pids));
	if (!session->pids->len)
		return nrm_error_new("--pid has no pid; check that the process is running");
	for (unsigned int i = 0; i < session->pids->len; i++)
		NRM_TRY(process_find(g_array_index(session->pids, pid_t, i), &process));
	if (session->plan->options.function)
		function_check_processes(session->plan->options.function, session->pids);
	session->command_line = process_command_line(g_array_index(session->pids, pid_t, 0));
	return NULL;
}

static struct nrm_error *find_program(struct session *session)
{
	g_autofree char *path = NULL;

	NRM_TRY(launch_find(session->plan->command[0], &path));
	NRM_TRY(program_arch(path, &session->config.options.arch));
	if (program_gains_privileges(path) && !session->plan->whole_system)
		return nrm_error_coded(EPERM,
				       "%s is setuid, setgid or has capabilities, which it would "
				       "lose when traced; trace it with CAP_SYS_PTRACE (as root)",
				       path);
	if (session->plan->options.function)
		NRM_TRY(function_check_program(session->plan->options.function, path));
	session->command_line = g_strjoinv(" ", (char **)session->plan->command);
	return NULL;
}

static struct nrm_error *find_targets(struct session *session)
{
	const struct session_plan *plan = session->plan;

	session->config.options.arch = program_native_arch();
	if (plan->pids && (has_command(plan) || plan->whole_system))
		return nrm_error_new("--pid excludes %s; give one or the other",
				     plan->whole_system ? "--all" : "a command");
	if (plan->pids)
		return find_pids(session);
	if (has_command(plan))
		return find_program(session);
	if (!plan->whole_system)
		return nrm_error_new("nothing to record; give a command after --, or --pid PID");
	return NULL;
}

/* For an engine that does not stop a program at its exec, and so cannot do this itself. */
static void align_stack(pid_t pid)
{
	struct cpu cpu;

	if (cpu_read(pid, &cpu) && cpu_is_native(&cpu)) {
		cpu.sp = first_frame_align(pid, cpu.sp);
		cpu_write(pid, &cpu);
	}
}

static struct nrm_error *prepare_command(struct session *session)
{
	struct collector_config *config = &session->config;
	g_autofree char *setting =
		g_strconcat(COLLECTOR_DIRECTORY_VARIABLE "=", session->directory, NULL);
	char *const *argv = session->plan->command;

	if (config->engine->wrap_command) {
		NRM_TRY(config->engine->wrap_command(&config->options, session->directory, argv,
						     &session->wrapped));
		argv = session->wrapped;
	}
	NRM_TRY(launch_prepare(argv, setting, &session->launch));
	config->launched = session->launch.pid;
	if (!config->options.sampling && !config->engine->wrap_command)
		session->launch.at_exec = align_stack;
	return NULL;
}

static struct nrm_error *open_output(struct session *session)
{
	const char *pattern = session->plan->output ? session->plan->output : DEFAULT_TRACE_NAME;
	pid_t pid =
		session->pids->len ? g_array_index(session->pids, pid_t, 0) : session->launch.pid;
	g_autofree char *name = NULL;
	struct output *output;

	NRM_TRY(output_expand(session->stream ?: pattern, pid ? pid : getpid(), &name));
	if (has_command(session->plan))
		NRM_TRY(output_spares_command(name, session->plan->command));
	NRM_TRY(output_open(name, NULL, &output));
	session->config.output = output;
	return NULL;
}

/* Called once the command has its copy of our signal state. */
static struct nrm_error *watch_signals(struct session *session)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
		struct sigaction action;

		/* nohup is heeded. A script's background job ignores SIGINT, yet may be sent it. */
		if (endings[i] != SIGHUP || sigaction(SIGHUP, NULL, &action) ||
		    action.sa_handler != SIG_IGN)
			sigaddset(&set, endings[i]);
	}
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGPIPE, SIG_IGN);
	session->signals = signalfd(-1, &set, SFD_CLOEXEC);
	return session->signals < 0 ? nrm_error_os(errno, "cannot watch for signals") : NULL;
}

static struct nrm_error *prepare(struct session *session)
{
	const struct session_plan *plan = session->plan;
	struct collector_config *config = &session->config;
	const struct engine_ops *engine;

	NRM_TRY(find_targets(session));
	NRM_TRY(output_claim_stdout(plan->output, &session->stream));
	NRM_TRY(engine_choose(plan->engine, &config->options, has_command(plan), &engine));
	config->engine_name = plan->engine;
	config->engine = engine;
	NRM_TRY(directory_make_private(&session->directory));
	config->directory = session->directory;
	config->command_line = session->command_line;
	if (has_command(plan))
		NRM_TRY(prepare_command(session));
	/* In this order, so that Ctrl-C ends the wait for a named pipe's reader. */
	NRM_TRY(open_output(session));
	return watch_signals(session);
}

static void show_progress(struct session *session, const char *text)
{
	struct winsize window = { 0 };

	/* A background job must not write over the shell's prompt. */
	if (tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	/* The cursor goes back, so that the command's own output overwrites the line. */
	fprintf(stderr, "\r\033[Kswtrace: %.*s\r", window.ws_col > 10 ? window.ws_col - 10 : 70,
		text);
	session->progress_shown = true;
}

static void reap_command(struct session *session, int flags)
{
	pid_t pid = session->launch.pid;
	siginfo_t end = { 0 };

	/* A sampler reads the status in /proc, so for it the command stays a zombie. */
	flags |= WEXITED | (session->plan->options.sampling ? WNOWAIT : 0);
	if (!pid || TEMP_FAILURE_RETRY(waitid(P_PID, pid, &end, flags)) || !end.si_pid)
		return;
	session->status = end.si_code == CLD_EXITED ? W_EXITCODE(end.si_status, 0) : end.si_status;
	session->launch.pid = 0;
	server_send_status(&session->server, session->status);
}

static void take_signal(struct session *session)
{
	struct signalfd_siginfo info;

	if (read(session->signals, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo == SIGCHLD) {
		reap_command(session, WNOHANG);
		return;
	}
	/* timeout(1) sends its signal twice, at once. */
	if (session->interruption)
		session->insisted =
			g_get_monotonic_time() - session->interrupted_at > G_TIME_SPAN_SECOND;
	else
		session->interrupted_at = g_get_monotonic_time();
	session->interruption = info.ssi_signo;
	session->from_terminal = info.ssi_code == SI_KERNEL;
	shutdown(session->server.link, SHUT_WR);
}

static struct nrm_error *mourn_collector(struct session *session)
{
	struct output *output = session->config.output;
	struct stat written;
	int status = 0;

	TEMP_FAILURE_RETRY(waitpid(session->server.pid, &status, 0));
	session->server.pid = 0;
	return output_conclude(
		output, fstat(output->fd, &written) || !written.st_size,
		nrm_error_new("the collector died (%s)",
			      WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited"));
}

/* Returns once tracing is armed and the command runs. */
static struct nrm_error *start(struct session *session)
{
	struct server_report report;
	struct nrm_error *error;

	if (session->launch.pid)
		launch_allow_tracer(&session->launch, session->server.pid);
	server_send(&session->server, SERVER_START);
	if (!server_receive(&session->server, &report))
		return mourn_collector(session);
	if (report.kind != SERVER_READY)
		return nrm_error_new("%s", report.text);
	error = session->launch.pid ? launch_release(&session->launch) : NULL;
	if (error)
		server_send(&session->server, SERVER_CANCEL);
	return error;
}

/* It cannot run on without us, so the command gets our signal, and some time to clean up. */
static void end_machine(struct session *session)
{
	gint64 deadline = g_get_monotonic_time() + MACHINE_GRACE_MS * G_TIME_SPAN_MILLISECOND;
	struct pollfd watched = { session->signals, POLLIN, 0 };

	kill(session->launch.pid, session->interruption);
	while (session->launch.pid && g_get_monotonic_time() < deadline) {
		if (poll(&watched, 1, GRACE_MS) > 0)
			take_signal(session);
	}
	if (!session->launch.pid)
		return;
	command_say("the virtual machine ends with swtrace");
	session->status = session->interruption;
}

/* Recording is over. We stay the command's parent, unless a signal asks us alone to go. */
static void outlast_command(struct session *session)
{
	struct pollfd watched = { session->signals, POLLIN, 0 };
	bool ends_with_us = session->config.engine->features & ENGINE_MACHINE;

	reap_command(session, WNOHANG);
	while (session->launch.pid) {
		bool leaving = session->interruption && !session->from_terminal;

		if (poll(&watched, 1, leaving ? GRACE_MS : -1) > 0) {
			take_signal(session);
		} else if (leaving && ends_with_us) {
			return end_machine(session);
		} else if (leaving) {
			command_say("pid %d runs on untraced", session->launch.pid);
			session->status = session->interruption;
			return;
		}
	}
}

static void clear_progress(struct session *session)
{
	if (session->progress_shown)
		fputs("\033[K", stderr);
	session->progress_shown = false;
}

/* Passes the collector's reports on, until its last. */
static struct nrm_error *follow_collector(struct session *session)
{
	struct pollfd watched[] = { { session->signals, POLLIN, 0 },
				    { session->server.link, POLLIN, 0 } };
	struct server_report report = { .kind = SERVER_READY };

	while (report.kind != SERVER_SAVED) {
		bool alive;

		if (poll(watched, G_N_ELEMENTS(watched), -1) < 0)
			continue;
		if (watched[0].revents)
			take_signal(session);
		if (session->insisted)
			return nrm_error_new(
				"interrupted again; the collector (pid %d) saves %s when it has detached",
				session->server.pid, session->config.output->name);
		if (!watched[1].revents)
			continue;
		alive = server_receive(&session->server, &report);
		clear_progress(session);
		if (!alive)
			return mourn_collector(session);
		if (report.kind == SERVER_FAILED)
			return nrm_error_new("%s", report.text);
		if (report.kind == SERVER_PROGRESS)
			show_progress(session, report.text);
		else if (report.noteworthy || !session->plan->quiet)
			command_say("%s", report.text);
	}
	return NULL;
}

static struct nrm_error *record(struct session *session)
{
	struct nrm_error *error = follow_collector(session);

	if (session->insisted) {
		/* The directory and the file are the collector's to finish. */
		session->server.pid = 0;
		g_free(g_steal_pointer(&session->directory));
		return error;
	}
	reap_command(session, WNOHANG);
	/* The command may run for hours yet, and its user should know now. */
	if (error && session->launch.pid && !session->interruption)
		command_say("recording has failed; waiting for pid %d, which runs on untraced",
			    session->launch.pid);
	outlast_command(session);
	return error;
}

static struct nrm_error *run(struct session *session)
{
	struct nrm_error *error = prepare(session);

	if (!error)
		error = server_spawn(&session->config, &session->server);
	if (error)
		output_discard(g_steal_pointer(&session->config.output));
	else
		error = start(session);
	if (!error)
		return record(session);
	if (session->launch.pid)
		launch_cancel(&session->launch);
	return error;
}

struct nrm_error *session_run(const struct session_plan *plan, int *status)
{
	g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
	struct session session = {
		.plan = plan,
		.pids = pids,
		.server.link = -1,
		.signals = -1,
		.config = {
			.lock_fd = -1,
			.options = plan->options,
			.private = true,
			.pids = pids,
			.whole_system = plan->whole_system,
			.start_off = plan->start_off,
			.end_with_command = plan->end_with_command,
			.progress = !plan->quiet && isatty(STDERR_FILENO),
			.seconds = plan->seconds,
		},
	};
	struct nrm_error *error = run(&session);

	if (session.server.link >= 0)
		close(session.server.link);
	if (session.server.pid)
		TEMP_FAILURE_RETRY(waitpid(session.server.pid, NULL, 0));
	if (plan->options.sampling && session.config.launched)
		waitpid(session.config.launched, NULL, WNOHANG);
	if (session.signals >= 0)
		close(session.signals);
	if (session.directory)
		directory_remove_private(session.directory);
	output_free(session.config.output);
	g_free(session.directory);
	g_free(session.command_line);
	g_free(session.stream);
	g_strfreev(session.wrapped);
	*status = session.status;
	return error;
}
