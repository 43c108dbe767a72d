/* SPDX-License-Identifier: MIT */
/* What this machine asks of a caller of perf_event_open(). */
#ifndef SWTRACE_SYSTEM_PERF_EVENTS_H
#define SWTRACE_SYSTEM_PERF_EVENTS_H

#include <stdint.h>

#define PERF_MAX_CORE_KINDS 8

/*
 * On a processor with several kinds of core, each kind has a PMU of its own, and an event counts
 * only on the kind that it was opened for. Gives their types, or 0 of them when all are alike.
 */
unsigned int perf_core_kinds(uint32_t types[PERF_MAX_CORE_KINDS]);

/*
 * What to do about an EACCES or EPERM, for an event that any user may open when
 * kernel.perf_event_paranoid is at most `needed_paranoia`. Free it with g_free().
 */
char *perf_permission_remedy(int needed_paranoia);

#endif
