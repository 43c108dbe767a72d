/* SPDX-License-Identifier: MIT */
#ifndef PERFOMETER_AGENT_DETAILS_H
#define PERFOMETER_AGENT_DETAILS_H

#include <sys/types.h>

#include "perfometer/wire/message.h"
#include "perfometer/agent/library.h"

/*
 * The "hello" message, less "now": the process, its executable and its host. `command` is what it
 * was just started with, which /proc may not show yet, or NULL.
 */
json_t *details_describe(pid_t pid, char **command, const struct mpi_job *job);

#endif
