// SPDX-License-Identifier: MIT
#include "swtrace/system/launch.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The parent sends a tracer's pid, which the child acknowledges, or this. */
#define RELEASE 0

struct nrm_error *launch_find(const char *name, char **ret)
{
	*ret = g_find_program_in_path(name);
	if (*ret)
		return NULL;
	if (!strchr(name, '/'))
		return nrm_error_coded(ENOENT,
				       "cannot run %s: it is not in PATH; give its path, "
				       "such as ./%s",
				       name, name);
	if (access(name, F_OK))
		return nrm_error_remedy(nrm_error_os(errno, "cannot run %s", name),
					"check the path");
	return nrm_error_coded(EACCES,
			       "cannot run %s: it is not an executable file; name a "
			       "program, or make it one with chmod +x",
			       name);
}

static G_NORETURN void run_child(int link, const char *path, char *const *argv, char **environment)
{
	pid_t order;
	int code;

	for (;;) {
		if (TEMP_FAILURE_RETRY(recv(link, &order, sizeof(order), 0)) != sizeof(order))
			_exit(EXIT_FAILURE);
		if (order == RELEASE)
			break;
		/* Fails with EINVAL where there is no Yama, and then nothing is needed. */
		prctl(PR_SET_PTRACER, (unsigned long)order, 0, 0, 0);
		send(link, &order, sizeof(order), MSG_NOSIGNAL);
	}
	execvpe(path, argv, environment);
	code = errno;
	send(link, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(EXIT_FAILURE);
}

static bool gains_privileges(const char *path)
{
	struct stat file;

	return stat(path, &file) || (file.st_mode & (S_ISUID | S_ISGID)) ||
	       getxattr(path, "security.capability", NULL, 0) > 0;
}

struct nrm_error *launch_prepare(char *const *argv, const char *setting, struct launch *ret)
{
	g_auto(GStrv) environment = g_get_environ();
	g_autofree char *path = NULL;
	int link[2], code;
	pid_t pid;

	NRM_TRY(launch_find(argv[0], &path));
	if (setting) {
		g_auto(GStrv) parts = g_strsplit(setting, "=", 2);

		environment = g_environ_setenv(environment, parts[0], parts[1], true);
	}
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link))
		return nrm_error_os(errno, "cannot start %s", argv[0]);
	pid = fork();
	code = errno;
	if (pid == 0) {
		close(link[0]);
		run_child(link[1], strchr(argv[0], '/') ? argv[0] : path, argv, environment);
	}
	close(link[1]);
	if (pid < 0) {
		close(link[0]);
		return nrm_error_os(code, "cannot start %s", argv[0]);
	}
	/* Were it ignored, the child's status would be lost. */
	signal(SIGCHLD, SIG_DFL);
	*ret = (struct launch){ .pid = pid,
				.link = link[0],
				.name = argv[0],
				.gains_privileges = gains_privileges(path) };
	return NULL;
}

void launch_allow_tracer(struct launch *launch, pid_t tracer)
{
	if (send(launch->link, &tracer, sizeof(tracer), MSG_NOSIGNAL) > 0)
		TEMP_FAILURE_RETRY(recv(launch->link, &tracer, sizeof(tracer), 0));
}

/* If a signal comes first, it gets that and goes on. If it ends, it is left for the caller to reap.
 */
static void await_exec(const struct launch *launch)
{
	siginfo_t info;

	if (TEMP_FAILURE_RETRY(waitid(P_PID, launch->pid, &info, WEXITED | WSTOPPED | WNOWAIT)) ||
	    info.si_code != CLD_TRAPPED)
		return;
	if (info.si_status >> 8 == PTRACE_EVENT_EXEC)
		launch->at_exec(launch->pid);
	ptrace(PTRACE_DETACH, launch->pid, NULL, info.si_status >> 8 ? 0 : info.si_status);
}

struct nrm_error *launch_release(struct launch *launch)
{
	pid_t order = RELEASE;
	int code = 0;
	const bool watched = launch->at_exec && !launch->gains_privileges &&
			     !ptrace(PTRACE_SEIZE, launch->pid, NULL, PTRACE_O_TRACEEXEC);

	if (send(launch->link, &order, sizeof(order), MSG_NOSIGNAL) < 0)
		code = errno;
	if (!code && watched)
		await_exec(launch);
	if (!code)
		TEMP_FAILURE_RETRY(recv(launch->link, &code, sizeof(code), 0));
	close(launch->link);
	launch->link = -1;
	if (code == ENOENT)
		return nrm_error_coded(code,
				       "cannot run %s: its interpreter is missing; check its "
				       "#! line, or install its dynamic loader",
				       launch->name);
	if (code)
		return nrm_error_remedy(nrm_error_os(code, "cannot run %s", launch->name),
					"check that it runs by itself");
	return NULL;
}

void launch_cancel(struct launch *launch)
{
	if (launch->link >= 0)
		close(launch->link);
	launch->link = -1;
	kill(launch->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(launch->pid, NULL, 0));
}
