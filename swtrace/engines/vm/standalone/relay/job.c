/* SPDX-License-Identifier: MIT */
/* ../init/job.c lists the settings. */
#include <pitrace_collector.h>
#include <signal.h>
#include <sys/resource.h>

#include "swtrace/engines/vm/standalone/relay/relay.h"

#define ADD(...) g_ptr_array_add(settings, g_strdup_printf(__VA_ARGS__))

static void describe_user(GPtrArray *settings)
{
	int count = getgroups(0, NULL);
	g_autofree gid_t *groups = g_new(gid_t, count + 1);
	mode_t mask = umask(0);

	umask(mask);
	ADD("umask=%u", mask);
	ADD("user=%u", geteuid());
	ADD("group=%u", getegid());
	count = getgroups(count, groups);
	for (int i = 0; i < count; i++)
		ADD("member=%u", groups[i]);
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		struct rlimit limit;

		if (getrlimit(resource, &limit) == 0)
			ADD("limit=%d %ju %ju", resource, (uintmax_t)limit.rlim_cur,
			    (uintmax_t)limit.rlim_max);
	}
}

static void describe_signals(GPtrArray *settings)
{
	uintmax_t ignored = 0, blocked = 0;
	sigset_t mask;

	sigprocmask(SIG_BLOCK, NULL, &mask);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;

		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			ignored |= UINTMAX_C(1) << (number - 1);
		if (sigismember(&mask, number) == 1)
			blocked |= UINTMAX_C(1) << (number - 1);
	}
	ADD("ignored=%ju", ignored);
	ADD("blocked=%ju", blocked);
}

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The guest opens an input file itself, so that the command can seek, and takes only what it reads.
 */
static void describe_streams(GPtrArray *settings)
{
	g_autofree char *path = g_file_read_link("/proc/self/fd/0", NULL);
	struct stat input, named, output, errors;

	ADD("terminal=%u", terminal_streams());
	ADD("modes=%u", terminal_modes());
	ADD("window=%u", terminal_window());
	if (!fstat(STDOUT_FILENO, &output) && !fstat(STDERR_FILENO, &errors))
		ADD("joined=%d", same_file(&output, &errors));
	if (!path || fstat(STDIN_FILENO, &input) || stat(path, &named) ||
	    !same_file(&input, &named))
		return;
	if (strcmp(path, "/dev/null") == 0 ||
	    (S_ISREG(input.st_mode) && !g_str_has_prefix(path, "/proc/") &&
	     !g_str_has_prefix(path, "/sys/"))) {
		ADD("input=%s", path);
		ADD("offset=%jd", (intmax_t)lseek(STDIN_FILENO, 0, SEEK_CUR));
	}
}

void job_describe(GPtrArray *settings)
{
	ADD("pid=%d", getpid());
	ADD("host=%s", g_get_host_name());
	for (char **variable = environ; *variable; variable++) {
		if (!g_str_has_prefix(*variable, COLLECTOR_DIRECTORY_VARIABLE "="))
			ADD("variable=%s", *variable);
	}
	describe_user(settings);
	describe_signals(settings);
	describe_streams(settings);
}
