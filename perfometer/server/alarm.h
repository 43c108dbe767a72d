/* SPDX-License-Identifier: MIT */
/* The alarms that the user has set. Each program checks its own. */
#ifndef PERFOMETER_SERVER_ALARM_H
#define PERFOMETER_SERVER_ALARM_H

#include "perfometer/wire/message.h"

/* METRIC>VALUE or METRIC<VALUE, then optionally :ACTION. The caller owns the alarm. */
NRM_MUST_CHECK struct nrm_error *alarm_parse(const char *text, json_t **ret);
/* A metric's name as it was typed; the caller frees it. */
NRM_MUST_CHECK struct nrm_error *metric_name_parse(const char *text, char **ret);

/* Program 0 stands for all. `limits` has the "seconds" and "instructions" of a capture. */
NRM_MUST_CHECK struct nrm_error *alarms_add(json_t *alarm, unsigned int program, json_t *limits);
void alarms_remove(uint64_t id);
bool alarms_need(const char *metric);
/* Borrowed. */
json_t *alarms_all(void);
json_t *alarms_for(unsigned int program);

#endif
