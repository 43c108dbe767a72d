// SPDX-License-Identifier: MIT
#include "perfometer/server/connection.h"

#include <errno.h>
#include <string.h>

#include "perfometer/wire/link.h"
#include "perfometer/server/alarm.h"
#include "perfometer/server/capture.h"
#include "perfometer/server/recorder.h"

#define RETRY_MS 500
/* A closed port means that the program is gone, unless it is only starting. */
#define REFUSED_SECONDS 5

struct connection {
	struct wire_link *link;
	struct program *program; /* NULL until one that dialed us has said who it is. */
	bool greeted;
	uint64_t received, acknowledged;
	struct capture *incoming;
};

static struct wire_key user_key;
static double patience_seconds;
static json_t *selection;
static unsigned int connection_count;

static void dial(struct program *program);

static void free_connection(struct connection *connection)
{
	if (connection->program)
		connection->program->connection = NULL;
	capture_abandon(connection->incoming);
	g_free(connection);
	connection_count--;
}

static void disconnect(struct program *program)
{
	g_clear_handle_id(&program->retry, g_source_remove);
	if (!program->connection)
		return;
	wire_link_close(program->connection->link);
	free_connection(program->connection);
}

void connection_give_up(struct program *program, const char *why)
{
	disconnect(program);
	if (program_is_over(program))
		return;
	program_set_state(program, PROGRAM_LOST, why);
	recorder_end(program);
}

static void lose(struct program *program, const char *why)
{
	program_note(program, "error", "%s", why);
	connection_give_up(program, why);
}

static gboolean retry(void *data)
{
	struct program *program = data;
	double now = seconds_now();
	g_autofree char *why = NULL;

	program->retry = 0;
	if (program->refused_since &&
	    now - program->refused_since >= MIN(REFUSED_SECONDS, patience_seconds))
		why = g_strdup_printf("%s; %s", program->remark,
				      program->details
					      ? "the program or its agent was killed"
					      : "check the port that the program announced");
	else if (now - program->failing_since >= patience_seconds)
		why = g_strdup_printf("%s; gave up after %g s (see -timeout)", program->remark,
				      patience_seconds);
	if (why)
		lose(program, why);
	else if (program->address.port)
		dial(program);
	else
		program->retry = g_timeout_add(RETRY_MS, retry, program);
	return G_SOURCE_REMOVE;
}

static void try_again(struct program *program, const char *why, bool refused)
{
	disconnect(program);
	if (program->state == PROGRAM_LIVE) {
		program->failing_since = seconds_now();
		program_note(program, "error", "%s; trying to reconnect", why);
	}
	if (!refused || !program->refused_since)
		program->refused_since = refused ? seconds_now() : 0;
	program_set_state(program, program->details ? PROGRAM_RECONNECTING : PROGRAM_CONNECTING,
			  why);
	program->retry = g_timeout_add(RETRY_MS, retry, program);
}

static void closed(void *data, const struct nrm_error *error)
{
	static bool said_wrong_key;
	struct connection *connection = data;
	struct program *program = connection->program;
	int code = nrm_error_errno(error);

	if (!program) {
		if (code == EKEYREJECTED && !said_wrong_key)
			program_note(NULL, "error", "a program was turned away: %s",
				     nrm_error_message(error));
		said_wrong_key |= code == EKEYREJECTED;
		free_connection(connection);
	} else if (code == EKEYREJECTED || code == EPROTO || code == ENXIO) {
		lose(program, nrm_error_message(error));
	} else {
		try_again(program, nrm_error_message(error), code == ECONNREFUSED);
	}
}

static struct program *find_by_details(const json_t *hello)
{
	for (unsigned int i = 0; i < programs->len; i++) {
		struct program *program = programs->pdata[i];

		if (program->details &&
		    !strcmp(wire_text(program->details, "id"), wire_text(hello, "id")))
			return program;
	}
	return NULL;
}

static struct program *add_program(const struct wire_address *address, uint32_t relayed_rank)
{
	struct program *program = program_new();

	program->address = *address;
	program->relayed_rank = relayed_rank;
	return program;
}

static void first_meeting(struct program *program, json_t *hello)
{
	bool leads_job =
		program->address.port && !program->relayed_rank && !wire_count(hello, "rank");
	uint64_t ranks = leads_job ? wire_count(hello, "ranks") : 0;

	program->details = json_incref(hello);
	program->version++;
	program->start = program->last = seconds_now() - wire_number(hello, "now");
	program_note(program, "info", "connected on %s", wire_text(hello, "host"));
	recorder_begin(program);
	if (ranks > WIRE_MAX_RANKS)
		program_note(program, "error", "only the first %d ranks are shown", WIRE_MAX_RANKS);
	for (uint32_t rank = 1; rank < MIN(ranks, WIRE_MAX_RANKS); rank++)
		dial(add_program(&program->address, rank));
}

static void send_alarms(struct program *program)
{
	connection_send(program,
			wire_message(WIRE_ALARMS, "{so}", "alarms", alarms_for(program->id)));
}

static void send_selection(struct program *program, const char *metric, bool on)
{
	connection_send(program, wire_message(WIRE_SELECT, "{ss sb}", "metric", metric, "on", on));
}

static struct nrm_error *greet(struct connection *connection, json_t *hello)
{
	struct program *program = connection->program, *known = find_by_details(hello);
	const char *metric;
	json_t *on;

	if (program && program->details && known != program)
		return nrm_error_coded(
			EPROTO,
			"another program has its port now; add that address again to watch the new one");
	if (program && known && known != program)
		return nrm_error_coded(EPROTO, "this program is in the list already");
	if (!program) {
		program = connection->program = known ? known : program_new();
		disconnect(program);
		program->connection = connection;
	}
	if (known)
		program_note(program, "info", "connected again");
	else
		first_meeting(program, hello);
	connection->greeted = true;
	program->refused_since = 0;
	program_set_state(program, PROGRAM_LIVE, NULL);
	json_object_foreach(selection, metric, on)
		send_selection(program, metric, json_is_true(on));
	send_alarms(program);
	/* Last, since a program that waits for a server starts on this. */
	connection_send(program, wire_message(WIRE_FROM, "{sI}", "seq",
					      (json_int_t)program->journal_cursor));
	return NULL;
}

static void take_value(struct program *program, const char *metric, double span, double value)
{
	history_add_value(program->history, metric, program->last, span, value);
	recorder_value(program, metric, value);
}

static void take_sample(struct program *program, const json_t *sample)
{
	double span = wire_number(sample, "span");
	const char *metric;
	json_t *value;

	json_object_foreach(json_object_get(sample, "values"), metric, value)
		take_value(program, metric, span, json_number_value(value));
	if (wire_flag(sample, "paused"))
		take_value(program, HISTORY_PAUSED, span, 1);
}

static void take_mark(struct program *program, const json_t *mark)
{
	uint64_t skipped = wire_count(mark, "skipped");

	if (skipped && !program->skipped_marks)
		program_note(program, "error",
			     "it makes marks faster than they are passed on; some are left out");
	if (skipped) {
		history_lose_marks(program->history, program->last);
		recorder_gap(program, NRM_GAP_BUFFER_FULL, skipped, "marks");
	}
	program->skipped_marks += skipped;
	history_add_mark(program->history, program->last, wire_count(mark, "color"),
			 wire_text(mark, "label"));
	recorder_mark(program, wire_count(mark, "color"), wire_text(mark, "label"));
}

static struct nrm_error *take_journal_entry(struct program *program, enum wire_type type,
					    const json_t *entry)
{
	if (wire_count(entry, "seq") <= program->journal_cursor)
		return wire_message_unexpected(type);
	program->journal_cursor = wire_count(entry, "seq");
	program->last = MAX(program->last, program->start + wire_number(entry, "t"));
	if (type == WIRE_SAMPLE) {
		take_sample(program, entry);
	} else if (type == WIRE_MARK) {
		take_mark(program, entry);
	} else if (type == WIRE_NOTE) {
		program_note(program, wire_text(entry, "level"), "%s", wire_text(entry, "text"));
	} else if (type == WIRE_GAP) {
		program_note(
			program, "error",
			"%" G_GUINT64_FORMAT
			" samples and marks before %.1f s are missing; PERFOMETER_BACKLOG keeps more",
			wire_count(entry, "count"), wire_number(entry, "t"));
		history_lose_samples(program->history, program->start, program->last);
		recorder_gap(program, NRM_GAP_DISCONNECTED, wire_count(entry, "count"),
			     "samples and marks");
	} else {
		program_note(program, "info", "%s", wire_text(entry, "text"));
		program_set_state(program, PROGRAM_ENDED, wire_text(entry, "text"));
		recorder_end(program);
		disconnect(program);
	}
	return NULL;
}

static void acknowledge(struct connection *connection)
{
	connection->acknowledged = connection->received;
	wire_link_send(connection->link,
		       wire_message(WIRE_ACK, "{sI}", "count", (json_int_t)connection->received));
}

static struct nrm_error *take(struct connection *connection, enum wire_type type, json_t *message)
{
	struct program *program = connection->program;

	switch (type) {
	case WIRE_METRICS:
		json_decref(program->metrics);
		program->metrics = json_incref(json_object_get(message, "metrics"));
		program->version++;
		recorder_metrics(program);
		return NULL;
	case WIRE_STATUS:
		json_decref(program->status);
		program->status = json_incref(message);
		return NULL;
	case WIRE_FILE:
		capture_abandon(connection->incoming);
		connection->incoming = capture_begin(program, wire_text(message, "kind"),
						     wire_count(message, "size"));
		return NULL;
	case WIRE_DATA:
		NRM_TRY(capture_take(&connection->incoming, wire_text(message, "base64")));
		acknowledge(connection);
		return NULL;
	default:
		return type >= WIRE_SAMPLE ? take_journal_entry(program, type, message)
					   : wire_message_unexpected(type);
	}
}

static struct nrm_error *received(void *data, enum wire_type type, json_t *message)
{
	struct connection *connection = data;

	if (type == WIRE_REFUSED && connection->program) {
		if (wire_flag(message, "final"))
			lose(connection->program, wire_text(message, "text"));
		else
			try_again(connection->program, wire_text(message, "text"), false);
		return NULL;
	}
	connection->received++;
	if (!connection->greeted)
		return type == WIRE_HELLO ? greet(connection, message)
					  : wire_message_unexpected(type);
	if (connection->received - connection->acknowledged >= WIRE_WINDOW / 2)
		acknowledge(connection);
	return take(connection, type, message);
}

static void opened(void *data)
{
	struct connection *connection = data;
	uint32_t rank = connection->program ? connection->program->relayed_rank : 0;

	wire_link_send(connection->link, wire_message(WIRE_WATCH, "{si}", "rank", rank));
}

static const struct wire_handler handler = { opened, received, closed };

static struct connection *new_connection(struct program *program)
{
	struct connection *connection = g_new0(struct connection, 1);

	connection->program = program;
	connection_count++;
	return connection;
}

static void dial(struct program *program)
{
	program->connection = new_connection(program);
	program->connection->link =
		wire_link_dial(&program->address, &user_key, &handler, program->connection);
}

static void accepted(int fd)
{
	struct connection *connection = new_connection(NULL);

	connection->link = wire_link_accept(fd, &user_key, &handler, connection);
}

struct nrm_error *connections_start(double patience)
{
	patience_seconds = patience;
	selection = json_object();
	wire_raise_file_limit();
	return wire_key_load(&user_key);
}

struct nrm_error *connections_accept(struct wire_address *address)
{
	static struct wire_listener *listener;

	return wire_listen(address, accepted, &listener);
}

struct nrm_error *connections_add(const struct wire_address *address, struct program **ret)
{
	if (!address->port)
		return nrm_error_new(
			"no program listens on port 0; give the port that it announced");
	for (unsigned int i = 0; i < programs->len; i++) {
		*ret = programs->pdata[i];
		if (!program_is_over(*ret) && (*ret)->address.port == address->port &&
		    !strcmp((*ret)->address.host, address->host))
			return NULL;
	}
	*ret = add_program(address, 0);
	dial(*ret);
	return NULL;
}

bool connections_active(void)
{
	for (unsigned int i = 0; i < programs->len; i++)
		if (!program_is_over(programs->pdata[i]))
			return true;
	return connection_count;
}

bool connection_send(struct program *program, json_t *message)
{
	bool connected = program->connection && program->connection->greeted;

	if (connected)
		wire_link_send(program->connection->link, message);
	else
		json_decref(message);
	return connected;
}

void connection_retry(struct program *program)
{
	if (program->state != PROGRAM_LOST)
		return;
	program->failing_since = seconds_now();
	program->refused_since = 0;
	try_again(program, "waiting for a connection", false);
}

void connections_select(const char *metric, bool on)
{
	if (json_object_get(selection, metric) || json_object_size(selection) < WIRE_MAX_METRICS)
		json_object_set_new(selection, metric, json_boolean(on));
	for (unsigned int i = 0; i < programs->len; i++)
		send_selection(programs->pdata[i], metric, on);
}

void connections_send_alarms(void)
{
	for (unsigned int i = 0; i < programs->len; i++)
		send_alarms(programs->pdata[i]);
}
