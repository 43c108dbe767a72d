// SPDX-License-Identifier: MIT
#include "perfometer/agent/relay.h"

#include <errno.h>
#include <string.h>

#define AWAIT_RANKS_SECONDS 10

struct relay {
	struct wire_link *server;
	struct wire_link *link;
	uint32_t rank;
	bool opened;
	void (*ended)(void *data);
	void *data;
};

static GArray *peers;
static const struct wire_key *user_key;
static GHashTable *settled_ranks;
static void (*all_settled)(void);
static unsigned int open_count;
static bool loopback_only;

static struct wire_address *peer(uint32_t rank)
{
	return &g_array_index(peers, struct wire_address, rank);
}

void relays_start(GArray *job_peers, const struct wire_address *listening,
		  const struct wire_key *key)
{
	peers = job_peers;
	user_key = key;
	settled_ranks = g_hash_table_new(NULL, NULL);
	loopback_only = !strcmp(listening->host, WIRE_LOOPBACK);
	/* The ranks of this host listen on the address that we do. */
	for (uint32_t rank = 1; peers && rank < peers->len; rank++)
		if (!strcmp(peer(rank)->host, peer(0)->host))
			g_strlcpy(peer(rank)->host, listening->host, sizeof(listening->host));
}

static gboolean stop_awaiting(void *unused G_GNUC_UNUSED)
{
	all_settled();
	return G_SOURCE_REMOVE;
}

static void check_settled(void)
{
	if (all_settled && (!peers || g_hash_table_size(settled_ranks) + 1 >= peers->len))
		all_settled();
}

static void settle(uint32_t rank)
{
	if (g_hash_table_add(settled_ranks, GUINT_TO_POINTER(rank)))
		check_settled();
}

void relays_await_all(void (*ready)(void))
{
	if (all_settled)
		return;
	all_settled = ready;
	g_timeout_add_seconds(AWAIT_RANKS_SECONDS, stop_awaiting, NULL);
	check_settled();
}

bool relays_open(void)
{
	return open_count;
}

static void opened(void *data)
{
	struct relay *relay = data;

	relay->opened = true;
	wire_link_send(relay->link, wire_message(WIRE_WATCH, "{si}", "rank", 0));
}

static struct nrm_error *received(void *data, enum wire_type type G_GNUC_UNUSED, json_t *message)
{
	struct relay *relay = data;

	wire_link_send(relay->server, json_incref(message));
	return NULL;
}

/* Consumes the error. */
static void refuse(struct wire_link *server, struct nrm_error *error, bool final)
{
	wire_link_send(server, wire_message(WIRE_REFUSED, "{so sb}", "text",
					    wire_string(nrm_error_message(error), WIRE_MAX_TEXT),
					    "final", final));
	nrm_error_free(error);
}

static void closed(void *data, const struct nrm_error *error)
{
	struct relay relay = *(struct relay *)data;
	int code = nrm_error_errno(error);
	bool is_hidden = loopback_only && strcmp(peer(relay.rank)->host, WIRE_LOOPBACK) != 0;

	if (!relay.opened) {
		refuse(relay.server,
		       nrm_error_new("rank 0 cannot reach rank %u: %s%s", relay.rank,
				     nrm_error_message(error),
				     is_hidden ? "; set PERFOMETER_LISTEN=0.0.0.0 for a job on "
						 "several hosts"
					       : ""),
		       is_hidden || code == EKEYREJECTED || code == ECONNREFUSED || code == ENXIO);
		settle(relay.rank);
	}
	g_free(data);
	open_count--;
	relay.ended(relay.data);
}

struct nrm_error *relay_open(struct wire_link *server, uint64_t rank, void (*ended)(void *data),
			     void *data, struct relay **ret)
{
	static const struct wire_handler handler = { opened, received, closed };
	bool is_peer = peers && rank && rank < peers->len;
	struct relay *relay;

	if (!is_peer || !peer(rank)->port) {
		refuse(server,
		       nrm_error_new("rank %u is not being monitored; see the job's standard error",
				     (unsigned int)rank),
		       true);
		if (is_peer)
			settle(rank);
		return wire_message_unexpected(WIRE_WATCH);
	}
	relay = g_new(struct relay, 1);
	*relay = (struct relay){ .server = server, .rank = rank, .ended = ended, .data = data };
	relay->link = wire_link_dial(peer(rank), user_key, &handler, relay);
	open_count++;
	*ret = relay;
	return NULL;
}

void relay_forward(struct relay *relay, enum wire_type type, json_t *message)
{
	wire_link_send(relay->link, json_incref(message));
	if (type == WIRE_FROM)
		settle(relay->rank);
}

void relay_close(struct relay *relay, bool was_cut)
{
	if (!relay)
		return;
	if (was_cut)
		wire_link_send(relay->link, wire_message(WIRE_CUT, NULL));
	wire_link_close(relay->link);
	open_count--;
	g_free(relay);
}
