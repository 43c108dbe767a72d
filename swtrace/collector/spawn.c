// SPDX-License-Identifier: MIT
/* Starting the collector's process, and the starter's end of the link. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "swtrace/collector/collector.h"
#include "swtrace/collector/directory.h"
#include "swtrace/collector/engine_choice.h"
#include "swtrace/system/say.h"

static void redirect(int stream, const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC, 0600);

	if (fd < 0)
		return;
	dup2(fd, stream);
	close(fd);
}

/* An inherited pipe that we kept open would hold up whoever reads it. */
static void close_inherited_files(const struct collector_config *config, int link)
{
	const int kept[] = { link, config->lock_fd, config->output ? config->output->fd : -1 };
	int last = MAX(kept[0], MAX(kept[1], kept[2]));
	g_autofree char *log = g_build_filename(config->directory, DIRECTORY_LOG, NULL);

	for (int fd = STDERR_FILENO + 1; fd < last; fd++)
		if (fd != kept[0] && fd != kept[1] && fd != kept[2])
			close(fd);
	closefrom(last + 1);
	redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
	redirect(STDOUT_FILENO, "/dev/null", O_WRONLY);
	if (!config->private)
		redirect(STDERR_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
}

static G_NORETURN void become_collector(const struct collector_config *config, int link)
{
	struct rlimit files;

	setsid();
	signal(SIGCHLD, SIG_DFL);
	close_inherited_files(config, link);
	/* Engines hold descriptors for each thread. */
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/* A daemon must not keep a file system busy. */
	if (!config->private && chdir("/"))
		_exit(EXIT_FAILURE);
	server_main(config, link);
	_exit(EXIT_SUCCESS);
}

struct nrm_error *server_spawn(const struct collector_config *config, struct server *ret)
{
	sigset_t all, before;
	int link[2], code;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link))
		return nrm_error_os(errno, "cannot start the collector");
	/* They stay blocked in the collector and in each of its threads. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	pid = fork();
	code = errno;
	if (pid == 0)
		become_collector(config, link[1]);
	sigprocmask(SIG_SETMASK, &before, NULL);
	close(link[1]);
	if (pid < 0) {
		close(link[0]);
		return nrm_error_os(code, "cannot start the collector");
	}
	*ret = (struct server){ .pid = pid, .link = link[0] };
	return NULL;
}

void server_send(const struct server *server, enum server_order order)
{
	const struct server_message message = { .order = order };

	send(server->link, &message, sizeof(message), MSG_NOSIGNAL);
}

void server_send_status(const struct server *server, int status)
{
	const struct server_message message = { SERVER_COMMAND_ENDED, status };

	send(server->link, &message, sizeof(message), MSG_NOSIGNAL);
}

bool server_receive(const struct server *server, struct server_report *ret)
{
	ssize_t size;

	/* An order that the collector never read makes the first try fail, before its last report.
	 */
	do
		size = recv(server->link, ret, sizeof(*ret), 0);
	while (size < 0 && (errno == EINTR || errno == ECONNRESET));
	return size == sizeof(*ret);
}

static struct nrm_error *set_aside_unsaved_trace(const char *directory)
{
	g_autofree char *spool = directory_spool(directory);
	g_autofree char *kept = g_build_filename(directory, "unsaved-XXXXXX.nrm2", NULL);
	int fd;

	if (access(spool, F_OK))
		return NULL;
	fd = g_mkstemp(kept);
	if (fd >= 0)
		close(fd);
	if (fd < 0 || rename(spool, kept))
		return nrm_error_remedy(nrm_error_os(errno, "cannot set %s aside", spool),
					"save it with it_teardown --trace-output=FILE");
	command_say("an earlier collector's trace was never saved; it is now %s", kept);
	return NULL;
}

static struct nrm_error *start_locked(const struct collector_config *config)
{
	struct server_report report;
	struct server server = { 0 };
	bool answered;

	NRM_TRY(set_aside_unsaved_trace(config->directory));
	NRM_TRY(server_spawn(config, &server));
	server_send(&server, SERVER_START);
	answered = server_receive(&server, &report);
	close(server.link);
	if (!answered)
		return nrm_error_new("the collector died as it started; see %s/" DIRECTORY_LOG,
				     config->directory);
	return report.kind == SERVER_READY ? NULL : nrm_error_new("%s", report.text);
}

struct nrm_error *server_start_daemon(const char *engine_name, const struct trace_options *options,
				      bool ends_when_freed)
{
	g_autofree char *directory = directory_path();
	struct collector_config config = {
		.directory = directory,
		.engine_name = engine_name,
		.options = *options,
		.ends_when_freed = ends_when_freed,
	};
	const struct engine_ops *engine;
	struct nrm_error *error;

	NRM_TRY(engine_choose(engine_name, options, false, &engine));
	NRM_TRY(directory_prepare(directory));
	NRM_TRY(directory_lock(directory, &config.lock_fd));
	error = start_locked(&config);
	close(config.lock_fd);
	return error;
}
