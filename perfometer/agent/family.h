/* SPDX-License-Identifier: MIT */
/* A watched process and its descendants, as /proc shows them. */
#ifndef PERFOMETER_AGENT_FAMILY_H
#define PERFOMETER_AGENT_FAMILY_H

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

enum family_total {
	TOTAL_NONE,
	TOTAL_CPU_NANOSECONDS,
	TOTAL_FAULTS,
	TOTAL_MAJOR_FAULTS,
	TOTAL_SWITCHES,
	TOTAL_RESIDENT_BYTES,
	TOTAL_THREADS,
	TOTAL_READ,
	TOTAL_WRITTEN,
	TOTAL_DISK_READ,
	TOTAL_DISK_WRITTEN,
	FAMILY_TOTALS,
};

/* Arrays of pid_t. The root comes first; this process and its helpers are left out. */
GArray *family_processes(pid_t root);
GArray *family_threads(const GArray *processes);

/* Sums over the processes. A total that cannot be read is NAN, as is one not in `wanted` (bits). */
void family_read(const GArray *processes, unsigned int wanted, double totals[FAMILY_TOTALS]);

#endif
