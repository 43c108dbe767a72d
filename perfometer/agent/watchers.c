// SPDX-License-Identifier: MIT
#include "perfometer/agent/watchers.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "perfometer/agent/alarms.h"
#include "perfometer/agent/journal.h"
#include "perfometer/agent/metrics.h"
#include "perfometer/agent/monitor.h"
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

struct watcher {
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
	struct watcher *receiver;
	const char *kind;
	int fd;
	uint64_t size;
	bool announced;
	uint64_t offset;
	uint64_t last_message; /* 0 until all is sent. */
};

static const struct wire_key *user_key;
static const struct wire_address *server;
static struct wire_listener *listener;
static GList *watchers;
static GQueue files;
static unsigned int cut_off; /* Watchers whose link went silent, and that have not come back. */
static double last_progress;
static bool finished;

static void send_message(struct watcher *watcher, json_t *message)
{
	watcher->sent++;
	wire_link_send(watcher->link, message);
}

static void free_file(struct offered_file *file)
{
	g_queue_remove(&files, file);
	close(file->fd);
	g_free(file);
}

static struct offered_file *file_for(struct watcher *watcher)
{
	for (GList *node = files.head; node; node = node->next) {
		struct offered_file *file = node->data;

		if (!file->receiver)
			file->receiver = watcher;
		if (file->receiver == watcher)
			return file;
	}
	return NULL;
}

static void send_file_part(struct watcher *watcher, struct offered_file *file)
{
	g_autofree char *text = NULL;
	uint8_t bytes[DATA_BYTES];
	ssize_t size;

	if (!file->announced) {
		file->announced = true;
		send_message(watcher, wire_message(WIRE_FILE, "{ss sI}", "kind", file->kind, "size",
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
	send_message(watcher, wire_message(WIRE_DATA, "{ss}", "base64", text));
	file->offset += size;
	if (file->offset == file->size)
		file->last_message = watcher->sent;
}

static bool send_state(struct watcher *watcher)
{
	g_autoptr(json_t) status = monitor_status();

	if (watcher->metrics_version != metrics_version()) {
		watcher->metrics_version = metrics_version();
		send_message(watcher,
			     wire_message(WIRE_METRICS, "{so}", "metrics", metrics_catalogue()));
		return true;
	}
	if (json_equal(status, watcher->status))
		return false;
	json_decref(watcher->status);
	watcher->status = json_incref(status);
	send_message(watcher, json_incref(status));
	return true;
}

static bool send_next(struct watcher *watcher)
{
	struct offered_file *file = file_for(watcher);
	bool end_is_next = finished && watcher->cursor + 1 >= journal_last();
	const char *entry = file && end_is_next ? NULL : journal_next(&watcher->cursor);

	if (entry) {
		watcher->sent++;
		wire_link_send_text(watcher->link, entry);
		return true;
	}
	if (!file || file->last_message)
		return false;
	send_file_part(watcher, file);
	return true;
}

static void update(struct watcher *watcher)
{
	if (watcher->stage != STREAMING)
		return;
	while (watcher->sent - watcher->acknowledged < WIRE_WINDOW && send_state(watcher))
		;
	while (watcher->sent - watcher->acknowledged < WIRE_WINDOW && send_next(watcher))
		;
}

void watchers_update(void)
{
	for (GList *node = watchers; node; node = node->next)
		update(node->data);
}

struct nrm_error *watchers_offer_file(struct watcher *receiver, const char *kind, int fd)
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

void watchers_check_alarms(const json_t *values)
{
	for (GList *node = watchers; node; node = node->next) {
		struct watcher *watcher = node->data;

		alarms_check(watcher->alarms, values, watcher);
	}
}

static struct nrm_error *acknowledge(struct watcher *watcher, uint64_t count)
{
	struct offered_file *file = file_for(watcher);

	if (count > watcher->sent || count < watcher->acknowledged)
		return wire_message_unexpected(WIRE_ACK);
	if (count > watcher->acknowledged)
		last_progress = journal_now();
	watcher->acknowledged = count;
	if (file && file->last_message && count >= file->last_message)
		free_file(file);
	update(watcher);
	return NULL;
}

static struct nrm_error *obey(struct watcher *watcher, enum wire_type type, json_t *message)
{
	struct capture_request request;

	switch (type) {
	case WIRE_PAUSE:
		monitor_pause(watcher, "");
		return NULL;
	case WIRE_RESUME:
		monitor_resume(NULL);
		return NULL;
	case WIRE_STOP:
		monitor_end("is no longer monitored");
		return NULL;
	case WIRE_CUT:
		return nrm_error_coded(ETIMEDOUT, "the monitor has gone silent");
	case WIRE_SELECT:
		monitor_select(wire_text(message, "metric"), wire_flag(message, "on"));
		return NULL;
	case WIRE_ALARMS:
		json_decref(watcher->alarms);
		watcher->alarms = json_incref(json_object_get(message, "alarms"));
		alarms_prepare(watcher->alarms);
		return NULL;
	case WIRE_CAPTURE:
		request = capture_request_from(message, wire_text(message, "kind"));
		monitor_capture(watcher, &request);
		return NULL;
	default:
		return wire_message_unexpected(type);
	}
}

static void closed(void *data, const struct nrm_error *error);

static void relay_ended(void *data)
{
	struct watcher *watcher = data;

	watcher->relay = NULL;
	wire_link_close(watcher->link);
	closed(watcher, NULL);
}

static struct nrm_error *received(void *data, enum wire_type type, json_t *message)
{
	struct watcher *watcher = data;

	if (watcher->stage == RELAYED) {
		relay_forward(watcher->relay, type, message);
	} else if ((watcher->stage == AWAITS_WATCH) != (type == WIRE_WATCH)) {
		return wire_message_unexpected(type);
	} else if (type == WIRE_WATCH) {
		cut_off -= cut_off > 0;
		watcher->stage = wire_count(message, "rank") ? RELAYED : AWAITS_FROM;
		if (watcher->stage == RELAYED)
			return relay_open(watcher->link, wire_count(message, "rank"), relay_ended,
					  watcher, &watcher->relay);
		send_message(watcher, monitor_hello());
	} else if (type == WIRE_FROM && watcher->stage == AWAITS_FROM) {
		watcher->cursor = wire_count(message, "seq");
		watcher->stage = STREAMING;
		monitor_watched();
		update(watcher);
	} else if (type == WIRE_ACK) {
		return watcher->stage == STREAMING
			       ? acknowledge(watcher, wire_count(message, "count"))
			       : NULL;
	} else {
		return obey(watcher, type, message);
	}
	return NULL;
}

static void opened(void *data G_GNUC_UNUSED)
{
	if (server)
		monitor_dialed(NULL);
}

static const struct wire_handler handler = { opened, received, closed };

static struct watcher *new_watcher(void)
{
	struct watcher *watcher = g_new0(struct watcher, 1);

	watchers = g_list_prepend(watchers, watcher);
	return watcher;
}

static gboolean dial(void *unused G_GNUC_UNUSED)
{
	if (server) {
		struct watcher *watcher = new_watcher();

		watcher->link = wire_link_dial(server, user_key, &handler, watcher);
	}
	return G_SOURCE_REMOVE;
}

static void closed(void *data, const struct nrm_error *error)
{
	struct watcher *watcher = data;
	bool was_cut_off =
		error && nrm_error_errno(error) == ETIMEDOUT && watcher->stage != AWAITS_WATCH;

	watchers = g_list_remove(watchers, watcher);
	cut_off += was_cut_off;
	for (GList *node = files.head; node; node = node->next) {
		struct offered_file *file = node->data;

		if (file->receiver == watcher)
			*file = (struct offered_file){ NULL, file->kind, file->fd,
						       .size = file->size };
	}
	if (server && (!finished || cut_off)) {
		monitor_dialed(error);
		g_timeout_add(REDIAL_SECONDS * 1000, dial, NULL);
	}
	relay_close(watcher->relay, was_cut_off);
	monitor_watcher_gone(watcher);
	json_decref(watcher->status);
	json_decref(watcher->alarms);
	g_free(watcher);
}

static void accepted(int fd)
{
	struct watcher *watcher = new_watcher();

	watcher->link = wire_link_accept(fd, user_key, &handler, watcher);
}

struct nrm_error *watchers_listen(struct wire_address *address, const struct wire_key *key)
{
	user_key = key;
	return wire_listen(address, accepted, &listener);
}

void watchers_dial(const struct wire_address *address, const struct wire_key *key)
{
	user_key = key;
	server = address;
	dial(NULL);
}

void watchers_finish(void)
{
	finished = true;
	watchers_update();
}

bool watchers_expect_more(void)
{
	return watchers || cut_off;
}

double watchers_last_progress(void)
{
	return last_progress;
}

void watchers_stop_listening(void)
{
	g_clear_pointer(&listener, wire_listener_close);
	if (!server)
		cut_off = 0;
}

void watchers_stop(void)
{
	server = NULL;
	watchers_stop_listening();
	while (watchers) {
		struct watcher *watcher = watchers->data;

		wire_link_close(watcher->link);
		closed(watcher, NULL);
	}
}
