/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_MONITOR_DETAILS_H
#define SWTRACE_MONITOR_DETAILS_H

#include <sys/types.h>

#include "common/wire/message.h"
#include "swtrace/monitor/library.h"

/* The "hello" message, less "now": the process, its executable and its host. */
json_t *details_describe(pid_t pid, const struct mpi_job *job);

#endif
