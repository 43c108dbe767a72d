// SPDX-License-Identifier: MIT
#include "swtrace/system/perf_events.h"

#include <glib.h>
#include <glob.h>
#include <stdlib.h>

/* The kernel's own highest level. Debian and Ubuntu add more, which CAP_PERFMON does not pass. */
#define UPSTREAM_PARANOIA 2

static long read_number(const char *path, long otherwise)
{
	g_autofree char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? strtol(text, NULL, 10) : otherwise;
}

unsigned int perf_core_kinds(uint32_t types[PERF_MAX_CORE_KINDS])
{
	unsigned int count = 0;
	glob_t found;

	/* Only the PMUs of cores have this file. */
	if (glob("/sys/bus/event_source/devices/*/cpus", 0, NULL, &found))
		return 0;
	for (; count < MIN(found.gl_pathc, PERF_MAX_CORE_KINDS); count++) {
		g_autofree char *folder = g_path_get_dirname(found.gl_pathv[count]);
		g_autofree char *path = g_build_filename(folder, "type", NULL);

		types[count] = read_number(path, 0);
	}
	globfree(&found);
	return count > 1 ? count : 0;
}

char *perf_permission_remedy(int needed_paranoia)
{
	long level = read_number("/proc/sys/kernel/perf_event_paranoid", needed_paranoia);

	if (level <= needed_paranoia)
		return g_strdup("another user's process needs root, and a container must allow "
				"perf_event_open (--cap-add PERFMON)");
	return g_strdup_printf("kernel.perf_event_paranoid is %ld: run as root or with %s, or run "
			       "`sudo sysctl kernel.perf_event_paranoid=%d`",
			       level, level > UPSTREAM_PARANOIA ? "CAP_SYS_ADMIN" : "CAP_PERFMON",
			       needed_paranoia);
}
