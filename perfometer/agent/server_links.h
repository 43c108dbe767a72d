/* SPDX-License-Identifier: MIT */
/* The servers that watch this process: what they ask, and what they are sent. */
#ifndef PERFOMETER_AGENT_SERVER_LINKS_H
#define PERFOMETER_AGENT_SERVER_LINKS_H

#include "perfometer/wire/link.h"

struct server_link;

/* Both borrow their arguments for good. */
NRM_MUST_CHECK struct nrm_error *server_links_listen(struct wire_address *address,
						     const struct wire_key *key);
/* Connects to a server, and again whenever the connection is lost. */
void server_links_dial(const struct wire_address *address, const struct wire_key *key);

/* Sends each what it lacks, as far as it has room. */
void server_links_update(void);
void server_links_check_alarms(const json_t *values);
/* Takes the descriptor. With no receiver, or once that is lost, any server gets the file. */
NRM_MUST_CHECK struct nrm_error *server_links_offer_file(struct server_link *receiver,
							 const char *kind, int fd);

/* The journal is complete. */
void server_links_finish(void);
/* One has yet to get the end, or lost its connection and may come back for it. */
bool server_links_expect_more(void);
/* The journal's time when one last acknowledged something. */
double server_links_last_progress(void);
void server_links_stop_listening(void);
void server_links_stop(void);

#endif
