/* SPDX-License-Identifier: MIT */
/* Alarms are checked beside the program, so that they act at once however far the server is. */
#ifndef PERFOMETER_AGENT_ALARMS_H
#define PERFOMETER_AGENT_ALARMS_H

#include "perfometer/wire/message.h"
#include "perfometer/agent/agent.h"

void alarms_observe(const json_t *values, double seconds);
/*
 * What to check: the newest levels, and each rate's mean once that covers enough time for one
 * short sample not to decide.
 */
json_t *alarms_take_values(void);

/* `alarms` is the list of an "alarms" message, or NULL. */

/* Switches on the metrics that they need. */
void alarms_prepare(const json_t *alarms);
void alarms_check(const json_t *alarms, const json_t *values, struct server_link *owner);

/* From an alarm or a "capture" message. Borrows `kind`. */
struct capture_request capture_request_from(const json_t *limits, const char *kind);

#endif
