/* SPDX-License-Identifier: MIT */
/* Takes a profile or a trace of the watched process, by running swtrace on it. */
#ifndef PERFOMETER_AGENT_CAPTURE_H
#define PERFOMETER_AGENT_CAPTURE_H

#include <sys/types.h>

#include "libnrm/error.h"

struct capture_request {
	const char *kind; /* "profile" or "trace" */
	double seconds;
	uint64_t instructions; /* A trace ends at whichever limit comes first. */
};

/* One at a time. `done` owns the descriptor of the nameless trace file, or the error. */
NRM_MUST_CHECK struct nrm_error *capture_begin(pid_t pid, const struct capture_request *request,
					       void (*done)(const char *kind, int fd,
							    struct nrm_error *error));
/* The kind that is being taken, or NULL. */
const char *capture_running(void);
/* Ends it early; `done` still follows. */
void capture_hurry(void);

#endif
