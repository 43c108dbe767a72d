// SPDX-License-Identifier: MIT
#include "swtrace/monitor/details.h"

#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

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

static json_t *process_text(pid_t pid, const char *file, size_t limit)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);
	g_autofree char *text = NULL;
	size_t size;

	if (!g_file_get_contents(path, &text, &size, NULL))
		return json_string("");
	for (size_t i = 0; i < size; i++)
		if (!text[i])
			text[i] = ' ';
	return wire_string(g_strchomp(text), limit);
}

json_t *details_describe(pid_t pid, const struct mpi_job *job)
{
	g_autofree char *id = g_uuid_string_random();
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
	g_autofree char *executable = g_file_read_link(link, NULL);
	g_autofree char *system = NULL;
	struct utsname host;

	uname(&host);
	system = g_strjoin(" ", host.sysname, host.release, host.machine, NULL);
	return wire_message(
		WIRE_HELLO, "{ss si si si so so so so so si sI so}", "id", id, "pid", pid, "rank",
		job->rank, "ranks", job->ranks, "name", process_text(pid, "comm", WIRE_MAX_NAME),
		"host", wire_string(host.nodename, WIRE_MAX_NAME), "command",
		process_text(pid, "cmdline", WIRE_MAX_TEXT), "executable",
		wire_string(executable ? executable : "", WIRE_MAX_TEXT), "processor",
		processor_name(host.machine), "cpus", (int)sysconf(_SC_NPROCESSORS_ONLN), "memory",
		(json_int_t)sysconf(_SC_PHYS_PAGES) * getpagesize(), "system",
		wire_string(system, WIRE_MAX_NAME));
}
