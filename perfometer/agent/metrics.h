/* SPDX-License-Identifier: MIT */
/* What can be measured about the watched process, what is switched on, and the measuring. */
#ifndef PERFOMETER_AGENT_METRICS_H
#define PERFOMETER_AGENT_METRICS_H

#include <sys/types.h>

#include "perfometer/wire/message.h"

/* `names` is a list with commas or spaces, or NULL for the usual ones. */
NRM_MUST_CHECK struct nrm_error *metrics_start(pid_t pid, const char *names);
/* The words of such a list, some of them empty. */
char **metrics_split_names(const char *names);
void metrics_stop(void);
/* Fails for an unknown name. One that is unavailable stays off, and the catalogue says why. */
NRM_MUST_CHECK struct nrm_error *metrics_select(const char *name, bool on);
/* Why a metric is unavailable, or NULL. */
const char *metrics_problem(const char *name);
/* Whether it is shown as it is, not as a rate. */
bool metrics_is_level(const char *name);
/* Reads what the system has counted in the `seconds` since the last call. */
void metrics_measure(double seconds);
/* Before each metrics_take(), for each counter of the program's own. */
void metrics_report_own(const char *name, bool is_rate, double value);
/*
 * An object of the values over the next `seconds`; it lacks what is not known. They get this
 * `share` of what has been measured and not yet taken. With 0 seconds it takes nothing, and gives
 * NULL.
 */
json_t *metrics_take(double seconds, double share);

json_t *metrics_catalogue(void);
/* Rises whenever the catalogue changes. */
unsigned int metrics_version(void);
/* "80 %", "1.2 GB/s"; the caller frees it. */
char *metrics_format(const char *name, double value);

#endif
