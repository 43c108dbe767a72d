// SPDX-License-Identifier: MIT
#include "perfometer/agent/details.h"

#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "swtrace/system/proc.h"
#include "swtrace/system/process.h"

#define CUT_NAME_LENGTH 15

static json_t *processor_name(const char *machine)
{
	/* x86 says "model name"; POWER says "cpu". */
	g_autoptr(GRegex) line = g_regex_new("^(?:model name|cpu)\\s*: (.+)$",
					     G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	g_autofree char *text = NULL, *name = NULL;

	if (g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL) &&
	    g_regex_match(line, text, 0, &match))
		name = g_match_info_fetch(match, 1);
	return wire_string(name ? name : machine, WIRE_MAX_NAME);
}

/* The kernel cuts a process's name short; the file's is whole. */
static json_t *process_name(pid_t pid, const char *executable)
{
	g_autofree char *file = g_path_get_basename(executable ? executable : "");
	g_autofree char *name = proc_thread_name(pid);

	if (!name)
		return json_string("");
	return wire_string(strlen(name) == CUT_NAME_LENGTH && g_str_has_prefix(file, name) ? file
											   : name,
			   WIRE_MAX_NAME);
}

json_t *details_describe(pid_t pid, char **command, const struct mpi_job *job)
{
	g_autofree char *line = command ? g_strjoinv(" ", command) : process_command_line(pid);
	g_autofree char *started = command ? g_path_get_basename(command[0]) : NULL;
	g_autofree char *id = g_uuid_string_random();
	g_autofree char *executable = proc_executable(pid);
	g_autofree char *system = NULL;
	struct utsname host;

	uname(&host);
	system = g_strjoin(" ", host.sysname, host.release, host.machine, NULL);
	return wire_message(
		WIRE_HELLO, "{ss si si si so so so so so si sI so}", "id", id, "pid", pid, "rank",
		job->rank, "ranks", job->ranks, "name",
		started ? wire_string(started, WIRE_MAX_NAME) : process_name(pid, executable),
		"host", wire_string(host.nodename, WIRE_MAX_NAME), "command",
		wire_string(line ? line : "", WIRE_MAX_TEXT), "executable",
		wire_string(executable ? executable : "", WIRE_MAX_TEXT), "processor",
		processor_name(host.machine), "cpus", (int)sysconf(_SC_NPROCESSORS_ONLN), "memory",
		(json_int_t)sysconf(_SC_PHYS_PAGES) * getpagesize(), "system",
		wire_string(system, WIRE_MAX_NAME));
}
