/* SPDX-License-Identifier: MIT */
/* The life of one watched process: sampling it, pausing it, capturing it, and the end. */
#ifndef PERFOMETER_AGENT_AGENT_H
#define PERFOMETER_AGENT_AGENT_H

#include "perfometer/wire/message.h"
#include "perfometer/wire/socket.h"
#include "swtrace/system/launch.h"
#include "perfometer/agent/capture.h"

struct server_link;

struct agent_plan {
	pid_t pid;
	char **command; /* Or NULL. */
	struct launch *launch; /* For a command, which is released when monitoring begins. */
	bool from_library;
	bool wait; /* Begin only once a server is there. */
	bool dials; /* Connect to `address`, rather than listen on it. */
	struct wire_address address;
	double rate;
	const char *metrics;
	uint64_t backlog_bytes;
};

/* *status is the command's wait status. */
NRM_MUST_CHECK struct nrm_error *agent_run(const struct agent_plan *plan, int *status);

/* What servers ask for. A failure becomes a note in the journal. */
void agent_pause(struct server_link *holder, const char *why);
void agent_resume(const char *why);
void agent_select(const char *metric, bool on);
void agent_capture(struct server_link *receiver, const struct capture_request *request);
void agent_end(const char *why);

/* What servers report. */
void agent_watched(void);
void agent_dialed(const struct nrm_error *error);
void agent_server_gone(const struct server_link *server);

/* The caller owns these messages. */
json_t *agent_hello(void);
json_t *agent_status(void);

#endif
