// SPDX-License-Identifier: MIT
#include "perfometer/agent/family.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "swtrace/system/pids.h"
#include "swtrace/system/proc.h"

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

	for (unsigned int i = 0; i < threads->len; i++)
		pids_add_children(processes, pid, g_array_index(threads, pid_t, i));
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
	struct proc_stat stat;
	struct timespec used;
	clockid_t clock;

	if (!proc_read_stat(pid, &stat) || clock_getcpuclockid(pid, &clock) ||
	    clock_gettime(clock, &used))
		return false;
	totals[TOTAL_CPU_NANOSECONDS] +=
		used.tv_sec * 1e9 + used.tv_nsec + stat.reaped_ticks * 1e9 / sysconf(_SC_CLK_TCK);
	totals[TOTAL_MAJOR_FAULTS] += stat.major_faults;
	totals[TOTAL_FAULTS] += stat.minor_faults + stat.major_faults;
	totals[TOTAL_THREADS] += stat.threads;
	totals[TOTAL_RESIDENT_BYTES] += stat.resident_pages * getpagesize();
	return true;
}

static bool add_io(pid_t pid, double *totals)
{
	g_autofree char *text = proc_text(pid, "io", NULL);

	if (!text)
		return false;
	totals[TOTAL_READ] += proc_number(text, "rchar");
	totals[TOTAL_WRITTEN] += proc_number(text, "wchar");
	totals[TOTAL_DISK_READ] += proc_number(text, "read_bytes");
	totals[TOTAL_DISK_WRITTEN] += proc_number(text, "write_bytes");
	return true;
}

static double count_switches(const GArray *processes)
{
	g_autoptr(GArray) threads = family_threads(processes);
	double switches = 0;

	for (unsigned int i = 0; i < threads->len; i++) {
		struct proc_status status;

		if (proc_read_status(g_array_index(threads, pid_t, i), &status))
			switches += status.context_switches;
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
