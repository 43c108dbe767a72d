/* SPDX-License-Identifier: MIT */
/* Starts the command as the relay was started: its user, its limits, its signals and its pid. */
#include <errno.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "swtrace/engines/vm/standalone/init/init.h"

#define STATUS_CANNOT_RUN 126

/* It has room for one more entry before the NULL. */
static char **list_of(const char *name, size_t *count)
{
	size_t position = 0;
	char **list;

	for (*count = 0; job_next(name, &position);)
		++*count;
	list = calloc(*count + 2, sizeof(*list));
	if (!list)
		give_up("cannot start the command: %m");
	position = 0;
	for (size_t i = 0; i < *count; i++)
		list[i] = (char *)job_next(name, &position);
	return list;
}

static void take_limits(void)
{
	size_t position = 0;

	for (const char *text; (text = job_next("limit", &position));) {
		char *rest;
		int resource = (int)strtol(text, &rest, 10);
		struct rlimit limit = { .rlim_cur = strtoull(rest, &rest, 10) };

		limit.rlim_max = strtoull(rest, NULL, 10);
		setrlimit(resource, &limit);
	}
	umask(job_number("umask"));
}

static void take_signals(void)
{
	uint64_t ignored = job_number("ignored"), blocked = job_number("blocked");
	sigset_t mask;

	sigemptyset(&mask);
	for (int number = 1; number < NSIG; number++) {
		signal(number, ignored >> (number - 1) & 1 ? SIG_IGN : SIG_DFL);
		if (blocked >> (number - 1) & 1)
			sigaddset(&mask, number);
	}
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

static bool take_user(void)
{
	size_t count;
	char **members = list_of("member", &count);
	gid_t groups[count + 1];

	for (size_t i = 0; i < count; i++)
		groups[i] = strtoul(members[i], NULL, 10);
	free(members);
	return !setgroups(count, groups) && !setgid(job_number("group")) &&
	       !setuid(job_number("user"));
}

static __attribute__((noreturn)) void run(void)
{
	const char *program = job_setting("program");
	size_t count, variables;
	char **argv = list_of("argument", &count), **environment = list_of("variable", &variables);

	environment[variables] = "PITRACE_DIR=" COLLECTOR_FOLDER;
	streams_adopt();
	take_limits();
	take_signals();
	if (take_user() && chdir(job_setting("folder")) == 0) {
		plugin_ask(VM_REQUEST_LAUNCH, 0, 0, 0, "");
		execvpe(program, argv, environment);
	}
	dprintf(STDERR_FILENO, "swtrace: cannot run %s in the virtual machine: %m; %s\n", program,
		errno != ENOENT ? "check that it runs by itself"
		: access(program, F_OK)
			? "name its folder with --vm-share"
			: "its interpreter is missing, so check its #! line, or --sysroot");
	_exit(STATUS_CANNOT_RUN);
}

pid_t command_start(void)
{
	pid_t pid;

	write_file("/proc/sys/kernel/ns_last_pid", format_text("%lld", job_number("pid") - 1));
	pid = fork();
	if (pid < 0)
		give_up("cannot start the command: %m; give the guest more with --vm-memory");
	if (!pid)
		run();
	setpgid(pid, pid);
	return pid;
}
