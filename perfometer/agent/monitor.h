/* SPDX-License-Identifier: MIT */
/* The life of one watched process: sampling it, pausing it, capturing it, and the end. */
#ifndef PERFOMETER_AGENT_MONITOR_H
#define PERFOMETER_AGENT_MONITOR_H

#include "perfometer/wire/message.h"
#include "perfometer/wire/socket.h"
#include "swtrace/system/launch.h"
#include "perfometer/agent/capture.h"

struct watcher;

struct monitor_plan {
	pid_t pid;
	char **command; /* Or NULL. */
	struct launch *launch; /* For a command, which is released when monitoring begins. */
	bool from_library;
	bool wait; /* Begin only once a monitor is there. */
	bool dials; /* Connect to `address`, rather than listen on it. */
	struct wire_address address;
	double rate;
	const char *metrics;
	uint64_t backlog_bytes;
};

/* *status is the command's wait status. */
NRM_MUST_CHECK struct nrm_error *monitor_run(const struct monitor_plan *plan, int *status);

/* What watchers ask for. A failure becomes a note in the journal. */
void monitor_pause(struct watcher *holder, const char *why);
void monitor_resume(const char *why);
void monitor_select(const char *metric, bool on);
void monitor_capture(struct watcher *receiver, const struct capture_request *request);
void monitor_end(const char *why);

/* What watchers report. */
void monitor_watched(void);
void monitor_dialed(const struct nrm_error *error);
void monitor_watcher_gone(const struct watcher *watcher);

/* The caller owns these messages. */
json_t *monitor_hello(void);
json_t *monitor_status(void);

#endif
