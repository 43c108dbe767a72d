/* SPDX-License-Identifier: MIT */
/* The monitors that watch this process: what they ask, and what they are sent. */
#ifndef PERFOMETER_AGENT_WATCHERS_H
#define PERFOMETER_AGENT_WATCHERS_H

#include "perfometer/wire/link.h"

struct watcher;

/* Both borrow their arguments for good. */
NRM_MUST_CHECK struct nrm_error *watchers_listen(struct wire_address *address,
						 const struct wire_key *key);
/* Connects to a server, and again whenever the connection is lost. */
void watchers_dial(const struct wire_address *address, const struct wire_key *key);

/* Sends each what it lacks, as far as it has room. */
void watchers_update(void);
void watchers_check_alarms(const json_t *values);
/* Takes the descriptor. With no receiver, or once that is lost, any watcher gets the file. */
NRM_MUST_CHECK struct nrm_error *watchers_offer_file(struct watcher *receiver, const char *kind,
						     int fd);

/* The journal is complete. */
void watchers_finish(void);
/* One has yet to get the end, or lost its connection and may come back for it. */
bool watchers_expect_more(void);
/* The journal's time when one last acknowledged something. */
double watchers_last_progress(void);
void watchers_stop_listening(void);
void watchers_stop(void);

#endif
