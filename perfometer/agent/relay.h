/* SPDX-License-Identifier: MIT */
/*
 * Rank 0 passes messages between a server and another rank, so that one port, and one tunnel,
 * reaches a whole MPI job. The two ends' own acknowledgements bound what is on its way.
 */
#ifndef PERFOMETER_AGENT_RELAY_H
#define PERFOMETER_AGENT_RELAY_H

#include "perfometer/wire/link.h"

struct relay;

/* `peers` holds a struct wire_address for each rank, or is NULL. Borrows all three for good. */
void relays_start(GArray *peers, const struct wire_address *listening, const struct wire_key *key);
/* Calls `ready` when every other rank is watched or found out of reach, or after some seconds. */
void relays_await_all(void (*ready)(void));
bool relays_open(void);

/* `ended` is called when the rank's end closes; the relay is then gone. */
NRM_MUST_CHECK struct nrm_error *relay_open(struct wire_link *server, uint64_t rank,
					    void (*ended)(void *data), void *data,
					    struct relay **ret);
void relay_forward(struct relay *relay, enum wire_type type, json_t *message);
/* Accepts NULL. After a cut the rank keeps its end for the server, should that come back. */
void relay_close(struct relay *relay, bool was_cut);

#endif
