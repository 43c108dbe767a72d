// SPDX-License-Identifier: MIT
#include "perfometer/agent/server_links.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "perfometer/agent/alarms.h"
#include "perfometer/agent/journal.h"
#include "perfometer/agent/metrics.h"
#include "perfometer/agent/agent.h"
#include "perfometer/agent/relay.h"

#define DATA_BYTES 24576
#define MAX_WAITING_FILES 8
#define REDIAL_SECONDS 1

enum stage {
	AWAITS_WATCH,
	AWAITS_FROM,
	STREAMING,
	RELAYED
};

struct server_link {
	struct wire_link *link;
	enum stage stage;
	struct relay *relay;
	uint64_t cursor; /* In the journal. */
	uint64_t sent, acknowledged;
	unsigned int metrics_version;
	json_t *status;
	json_t *alarms;
};

/* Kept until its last byte is acknowledged, so that a cut link does not lose it. */
struct offered_file {
	struct server_link *receiver;
	const char *kind;
	int fd;
	uint64_t size;
	bool announced;
	uint64_t offset;
	uint64_t last_message; /* 0 until all is sent. */
};

static const struct wire_key *user_key;
static const struct wire_address *dialed_address;
static struct wire_listener *listener;
static GList *servers;
static GQueue files;
static unsigned int cut_off; /* Servers whose link went silent, and that have not come back. */
static double last_progress;
static bool finished;

static void send_message(struct server_link *server, json_t *message)
{
	server->sent++;
	wire_link_send(server->link, message);
}

static void free_file(struct offered_file *file)
{
	g_queue_remove(&files, file);
	close(file->fd);
	g_free(file);
}

static struct offered_file *file_for(struct server_link *server)
{
	for (GList *node = files.head; node; node = node->next) {
		struct offered_file *file = node->data;

		if (!file->receiver)
			file->receiver = server;
		if (file->receiver == server)
			return file;
	}
	return NULL;
}

static void send_file_part(struct server_link *server, struct offered_file *file)
{
	g_autofree char *text = NULL;
	uint8_t bytes[DATA_BYTES];
	ssize_t size;

	if (!file->announced) {
		file->announced = true;
		send_message(server, wire_message(WIRE_FILE, "{ss sI}", "kind", file->kind, "size",
						  (json_int_t)file->size));
		return;
	}
	size = pread(file->fd, bytes, MIN(sizeof(bytes), file->size - file->offset), file->offset);
	if (size <= 0) {
		journal_note("error", "the %s cannot be read back on its host", file->kind);
		free_file(file);
		return;
	}
	text = g_base64_encode(bytes, size);
	send_message(server, wire_message(WIRE_DATA, "{ss}", "base64", text));
	file->offset += size;
	if (file->offset == file->size)
		file->last_message = server->sent;
}

static bool send_state(struct server_link *server)
{
	g_autoptr(json_t) status = agent_status();

	if (server->metrics_version != metrics_version()) {
		server->metrics_version = metrics_version();
		send_message(server,
			     wire_message(WIRE_METRICS, "{so}", "metrics", metrics_catalogue()));
		return true;
	}
	if (json_equal(status, server->status))
		return false;
	json_decref(server->status);
	server->status = json_incref(status);
	send_message(server, json_incref(status));
	return true;
}

static bool send_next(struct server_link *server)
{
	struct offered_file *file = file_for(server);
	bool end_is_next = finished && server->cursor + 1 >= journal_last();
	const char *entry = file && end_is_next ? NULL : journal_next(&server->cursor);

	if (entry) {
		server->sent++;
		wire_link_send_text(server->link, entry);
		return true;
	}
	if (!file || file->last_message)
		return false;
	send_file_part(server, file);
	return true;
}

static void update(struct server_link *server)
{
	if (server->stage != STREAMING)
		return;
	while (server->sent - server->acknowledged < WIRE_WINDOW && send_state(server))
		;
	while (server->sent - server->acknowledged < WIRE_WINDOW && send_next(server))
		;
}

void server_links_update(void)
{
	for (GList *node = servers; node; node = node->next)
		update(node->data);
}

struct nrm_error *server_links_offer_file(struct server_link *receiver, const char *kind, int fd)
{
	struct offered_file *file;
	struct stat status;

	if (fstat(fd, &status) || !status.st_size ||
	    (uint64_t)status.st_size > WIRE_MAX_CAPTURE_BYTES) {
		close(fd);
		return nrm_error_new("it is empty or larger than 1 GiB; take a shorter one");
	}
	if (files.length == MAX_WAITING_FILES) {
		close(fd);
		return nrm_error_new("%d others have yet to be sent; wait for them",
				     MAX_WAITING_FILES);
	}
	file = g_new(struct offered_file, 1);
	*file = (struct offered_file){ receiver, kind, fd, .size = status.st_size };
	g_queue_push_tail(&files, file);
	return NULL;
}

void server_links_check_alarms(const json_t *values)
{
	for (GList *node = servers; node; node = node->next) {
		struct server_link *server = node->data;

		alarms_check(server->alarms, values, server);
	}
}

static struct nrm_error *acknowledge(struct server_link *server, uint64_t count)
{
	struct offered_file *file = file_for(server);

	if (count > server->sent || count < server->acknowledged)
		return wire_message_unexpected(WIRE_ACK);
	if (count > server->acknowledged)
		last_progress = journal_now();
	server->acknowledged = count;
	if (file && file->last_message && count >= file->last_message)
		free_file(file);
	update(server);
	return NULL;
}

static struct nrm_error *obey(struct server_link *server, enum wire_type type, json_t *message)
{
	struct capture_request request;

	switch (type) {
	case WIRE_PAUSE:
		agent_pause(server, "");
		return NULL;
	case WIRE_RESUME:
		agent_resume(NULL);
		return NULL;
	case WIRE_STOP:
		agent_end("is no longer monitored");
		return NULL;
	case WIRE_CUT:
		return nrm_error_coded(ETIMEDOUT, "the server has gone silent");
	case WIRE_SELECT:
		agent_select(wire_text(message, "metric"), wire_flag(message, "on"));
		return NULL;
	case WIRE_ALARMS:
		json_decref(server->alarms);
		server->alarms = json_incref(json_object_get(message, "alarms"));
		alarms_prepare(server->alarms);
		return NULL;
	case WIRE_CAPTURE:
		request = capture_request_from(message, wire_text(message, "kind"));
		agent_capture(server, &request);
		return NULL;
	default:
		return wire_message_unexpected(type);
	}
}

static void closed(void *data, const struct nrm_error *error);

static void relay_ended(void *data)
{
	struct server_link *server = data;

	server->relay = NULL;
	wire_link_close(server->link);
	closed(server, NULL);
}

static struct nrm_error *received(void *data, enum wire_type type, json_t *message)
{
	struct server_link *server = data;

	if (server->stage == RELAYED) {
		relay_forward(server->relay, type, message);
	} else if ((server->stage == AWAITS_WATCH) != (type == WIRE_WATCH)) {
		return wire_message_unexpected(type);
	} else if (type == WIRE_WATCH) {
		cut_off -= cut_off > 0;
		server->stage = wire_count(message, "rank") ? RELAYED : AWAITS_FROM;
		if (server->stage == RELAYED)
			return relay_open(server->link, wire_count(message, "rank"), relay_ended,
					  server, &server->relay);
		send_message(server, agent_hello());
	} else if (type == WIRE_FROM && server->stage == AWAITS_FROM) {
		server->cursor = wire_count(message, "seq");
		server->stage = STREAMING;
		agent_watched();
		update(server);
	} else if (type == WIRE_ACK) {
		return server->stage == STREAMING
			       ? acknowledge(server, wire_count(message, "count"))
			       : NULL;
	} else {
		return obey(server, type, message);
	}
	return NULL;
}

static void opened(void *data G_GNUC_UNUSED)
{
	if (dialed_address)
		agent_dialed(NULL);
}

static const struct wire_handler handler = { opened, received, closed };

static struct server_link *new_server_link(void)
{
	struct server_link *server = g_new0(struct server_link, 1);

	servers = g_list_prepend(servers, server);
	return server;
}

static gboolean dial(void *unused G_GNUC_UNUSED)
{
	if (dialed_address) {
		struct server_link *server = new_server_link();

		server->link = wire_link_dial(dialed_address, user_key, &handler, server);
	}
	return G_SOURCE_REMOVE;
}

static void closed(void *data, const struct nrm_error *error)
{
	struct server_link *server = data;
	bool was_cut_off =
		error && nrm_error_errno(error) == ETIMEDOUT && server->stage != AWAITS_WATCH;

	servers = g_list_remove(servers, server);
	cut_off += was_cut_off;
	for (GList *node = files.head; node; node = node->next) {
		struct offered_file *file = node->data;

		if (file->receiver == server)
			*file = (struct offered_file){ NULL, file->kind, file->fd,
						       .size = file->size };
	}
	if (dialed_address && (!finished || cut_off)) {
		agent_dialed(error);
		g_timeout_add(REDIAL_SECONDS * 1000, dial, NULL);
	}
	relay_close(server->relay, was_cut_off);
	agent_server_gone(server);
	json_decref(server->status);
	json_decref(server->alarms);
	g_free(server);
}

static void accepted(int fd)
{
	struct server_link *server = new_server_link();

	server->link = wire_link_accept(fd, user_key, &handler, server);
}

struct nrm_error *server_links_listen(struct wire_address *address, const struct wire_key *key)
{
	user_key = key;
	return wire_listen(address, accepted, &listener);
}

void server_links_dial(const struct wire_address *address, const struct wire_key *key)
{
	user_key = key;
	dialed_address = address;
	dial(NULL);
}

void server_links_finish(void)
{
	finished = true;
	server_links_update();
}

bool server_links_expect_more(void)
{
	return servers || cut_off;
}

double server_links_last_progress(void)
{
	return last_progress;
}

void server_links_stop_listening(void)
{
	g_clear_pointer(&listener, wire_listener_close);
	if (!dialed_address)
		cut_off = 0;
}

void server_links_stop(void)
{
	dialed_address = NULL;
	server_links_stop_listening();
	while (servers) {
		struct server_link *server = servers->data;

		wire_link_close(server->link);
		closed(server, NULL);
	}
}
