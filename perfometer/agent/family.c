// SPDX-License-Identifier: MIT
#include "perfometer/agent/family.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "swtrace/system/pids.h"

/* Columns of /proc/PID/stat, as proc(5) numbers them. */
enum {
	STAT_STATE = 3,
	STAT_MINOR_FAULTS = 10,
	STAT_CHILD_MINOR_FAULTS,
	STAT_MAJOR_FAULTS,
	STAT_CHILD_MAJOR_FAULTS,
	STAT_CHILD_USER_TICKS = 16,
	STAT_CHILD_SYSTEM_TICKS,
	STAT_THREADS = 20,
	STAT_RESIDENT_PAGES = 24,
};

static char *read_proc_file(pid_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	char *text;

	return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

static guint64 named_number(const char *text, const char *name, unsigned int base)
{
	g_autofree char *key = g_strconcat("\n", name, ":", NULL);
	const char *found = g_str_has_prefix(text, key + 1) ? text : strstr(text, key);

	return found ? g_ascii_strtoull(strchr(found, ':') + 1, NULL, base) : 0;
}

guint64 family_status_field(pid_t pid, const char *field, unsigned int base)
{
	g_autofree char *text = read_proc_file(pid, "status");

	return text ? named_number(text, field, base) : 0;
}

GArray *family_threads(const GArray *processes)
{
	GArray *threads = g_array_new(false, false, sizeof(pid_t));

	for (unsigned int i = 0; i < processes->len; i++) {
		g_autoptr(GArray) own = pids_of_threads(g_array_index(processes, pid_t, i));

		g_array_append_vals(threads, own->data, own->len);
	}
	return threads;
}

static void append_children(GArray *processes, pid_t pid)
{
	g_autoptr(GArray) threads = pids_of_threads(pid);

	for (unsigned int i = 0; i < threads->len; i++) {
		g_autofree char *name =
			g_strdup_printf("task/%d/children", g_array_index(threads, pid_t, i));
		g_autofree char *text = read_proc_file(pid, name);
		char *rest = text;
		pid_t child;

		while (rest && (child = strtol(rest, &rest, 10)))
			if (child != getpid())
				g_array_append_val(processes, child);
	}
}

GArray *family_processes(pid_t root)
{
	GArray *processes = g_array_new(false, false, sizeof(pid_t));

	g_array_append_val(processes, root);
	for (unsigned int i = 0; i < processes->len; i++)
		append_children(processes, g_array_index(processes, pid_t, i));
	return processes;
}

static bool add_stat(pid_t pid, double *totals)
{
	g_autofree char *text = read_proc_file(pid, "stat");
	char *rest = text ? strrchr(text, ')') : NULL;
	double column[STAT_RESIDENT_PAGES + 1];
	struct timespec used;
	clockid_t clock;

	if (!rest || strlen(rest) < sizeof(") S"))
		return false;
	rest += strlen(") S");
	for (int i = STAT_STATE + 1; i <= STAT_RESIDENT_PAGES; i++)
		column[i] = strtoll(rest, &rest, 10);
	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
		return false;
	totals[TOTAL_CPU_NANOSECONDS] +=
		used.tv_sec * 1e9 + used.tv_nsec +
		(column[STAT_CHILD_USER_TICKS] + column[STAT_CHILD_SYSTEM_TICKS]) * 1e9 /
			sysconf(_SC_CLK_TCK);
	totals[TOTAL_MAJOR_FAULTS] += column[STAT_MAJOR_FAULTS] + column[STAT_CHILD_MAJOR_FAULTS];
	totals[TOTAL_FAULTS] += column[STAT_MINOR_FAULTS] + column[STAT_CHILD_MINOR_FAULTS] +
				column[STAT_MAJOR_FAULTS] + column[STAT_CHILD_MAJOR_FAULTS];
	totals[TOTAL_THREADS] += column[STAT_THREADS];
	totals[TOTAL_RESIDENT_BYTES] += column[STAT_RESIDENT_PAGES] * getpagesize();
	return true;
}

static bool add_io(pid_t pid, double *totals)
{
	g_autofree char *text = read_proc_file(pid, "io");

	if (!text)
		return false;
	totals[TOTAL_READ] += named_number(text, "rchar", 10);
	totals[TOTAL_WRITTEN] += named_number(text, "wchar", 10);
	totals[TOTAL_DISK_READ] += named_number(text, "read_bytes", 10);
	totals[TOTAL_DISK_WRITTEN] += named_number(text, "write_bytes", 10);
	return true;
}

static double count_switches(const GArray *processes)
{
	g_autoptr(GArray) threads = family_threads(processes);
	double switches = 0;

	for (unsigned int i = 0; i < threads->len; i++) {
		g_autofree char *text = read_proc_file(g_array_index(threads, pid_t, i), "status");

		if (text)
			switches += named_number(text, "voluntary_ctxt_switches", 10) +
				    named_number(text, "nonvoluntary_ctxt_switches", 10);
	}
	return threads->len ? switches : NAN;
}

void family_read(const GArray *processes, unsigned int wanted, double totals[FAMILY_TOTALS])
{
	const unsigned int from_io = ~0U << TOTAL_READ;
	bool has_stat = true, has_io = wanted & from_io;

	memset(totals, 0, FAMILY_TOTALS * sizeof(*totals));
	/* Descendants come and go; only the root has to be there. */
	for (unsigned int i = 0; i < processes->len; i++) {
		pid_t pid = g_array_index(processes, pid_t, i);

		if (has_stat && !add_stat(pid, totals) && !i)
			has_stat = false;
		if (has_io && !add_io(pid, totals) && !i)
			has_io = false;
	}
	if (wanted & 1U << TOTAL_SWITCHES)
		totals[TOTAL_SWITCHES] = count_switches(processes);
	for (unsigned int total = 0; total < FAMILY_TOTALS; total++)
		if (!(wanted & 1U << total) || !(from_io & 1U << total ? has_io : has_stat))
			totals[total] = NAN;
	/* A process that has ended has no memory to measure. */
	if (totals[TOTAL_RESIDENT_BYTES] == 0)
		totals[TOTAL_RESIDENT_BYTES] = NAN;
}
