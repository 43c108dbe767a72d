// SPDX-License-Identifier: MIT
/* The collector's main loop. It never waits for a client, which may be a process that it steps. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "swtrace/collector/collector.h"
#include "swtrace/collector/directory.h"

#define DRAIN_MS 100
#define SECOND UINT64_C(1000000000)
#define PROGRESS_INTERVAL (SECOND / 4)
#define NOTICE_INTERVAL (SECOND / 20)
#define MAX_CLIENTS 128
/* When every place is taken, a client that has been silent this long loses its own. */
#define CLIENT_PATIENCE (10 * SECOND)

enum {
	WATCH_SIGNALS,
	WATCH_LINK,
	WATCH_ENGINE,
	WATCH_LISTENER,
	WATCH_CLIENTS
};

struct client {
	int fd;
	pid_t pid;
	uint64_t since;
};

struct loop {
	struct collector collector;
	int signals;
	int link;
	int listener;
	struct client clients[MAX_CLIENTS];
	unsigned int client_count;
	uint64_t next_look;
	uint64_t next_progress;
	uint64_t next_notices;
	uint64_t deadline; /* 0 for none. */
	uint64_t command_ended; /* When, or 0. */
	bool wait_explained;
	bool stopping;
	bool cancelled;
};

static bool report(const struct loop *loop, enum server_report_kind kind, bool noteworthy,
		   const char *text)
{
	struct server_report message = { .kind = kind, .noteworthy = noteworthy };

	g_strlcpy(message.text, text, sizeof(message.text));
	/* A starter that is stopped must not hold up the program. */
	return send(loop->link, &message, sizeof(message),
		    MSG_NOSIGNAL | (kind == SERVER_PROGRESS || kind == SERVER_NOTE ? MSG_DONTWAIT
										   : 0)) > 0;
}

static void accept_client(struct loop *loop)
{
	int fd = accept4(loop->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	socklen_t size = sizeof(struct ucred);
	struct ucred peer;

	if (fd < 0)
		return;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
	    (peer.uid != geteuid() && peer.uid != 0)) {
		close(fd);
		return;
	}
	loop->clients[loop->client_count++] = (struct client){ fd, peer.pid, nrm_now() };
}

static void drop_client(struct loop *loop, unsigned int i)
{
	close(loop->clients[i].fd);
	loop->clients[i] = loop->clients[--loop->client_count];
}

static void stop_listening(struct loop *loop)
{
	const struct collector_config *config = loop->collector.config;
	g_autofree char *path = g_build_filename(config->directory, COLLECTOR_SOCKET, NULL);

	if (loop->listener < 0)
		return;
	unlink(path);
	close(loop->listener);
	loop->listener = -1;
	if (config->lock_fd >= 0)
		close(config->lock_fd);
}

static void serve_client(struct loop *loop, const struct client *client)
{
	/* One byte more than a request may have, so that a longer one is refused. */
	char bytes[MESSAGE_MAX_BYTES + 1];
	ssize_t size = recv(client->fd, bytes, sizeof(bytes), 0);
	struct collector_reply reply = { .magic = COLLECTOR_MAGIC };
	g_autoptr(GString) text = g_string_new(NULL);

	if (size <= 0)
		return;
	reply.code =
		requests_answer(&loop->collector, client->pid, bytes, size, &reply.value, text);
	/* Whoever hears that we end may start the next collector at once. */
	if (loop->collector.exiting)
		stop_listening(loop);
	g_string_prepend_len(text, (const char *)&reply, sizeof(reply));
	send(client->fd, text->str, MIN(text->len, 2 * COLLECTOR_MAX_TEXT), MSG_NOSIGNAL);
}

static void note_command_end(struct loop *loop, int status)
{
	struct collector *collector = &loop->collector;

	loop->command_ended = nrm_now();
	if (!collector->engine || !collector->ops->reaped)
		return;
	collector->ops->reaped(collector->engine, collector->config->launched, status);
	collector_drain(collector);
}

static void take_order(struct loop *loop)
{
	struct server_message message;

	if (recv(loop->link, &message, sizeof(message), 0) != sizeof(message))
		loop->stopping = true;
	else if (message.order == SERVER_COMMAND_ENDED)
		note_command_end(loop, message.status);
	else if (message.order == SERVER_CANCEL)
		loop->stopping = loop->cancelled = true;
}

static void wait_and_serve(struct loop *loop)
{
	struct collector *collector = &loop->collector;
	struct pollfd watched[WATCH_CLIENTS + MAX_CLIENTS];
	unsigned int clients = loop->client_count;
	bool crowded = clients == MAX_CLIENTS;

	watched[WATCH_SIGNALS].fd = loop->signals;
	watched[WATCH_LINK].fd = loop->link;
	watched[WATCH_ENGINE].fd =
		collector->engine ? collector->ops->poll_fd(collector->engine) : -1;
	watched[WATCH_LISTENER].fd = crowded ? -1 : loop->listener;
	for (unsigned int i = 0; i < clients; i++)
		watched[WATCH_CLIENTS + i].fd = loop->clients[i].fd;
	for (unsigned int i = 0; i < WATCH_CLIENTS + clients; i++)
		watched[i].events = POLLIN;
	if (poll(watched, WATCH_CLIENTS + clients, DRAIN_MS) < 0)
		return;
	collector_drain(collector);
	loop->stopping |= watched[WATCH_SIGNALS].revents != 0;
	if (watched[WATCH_LINK].revents)
		take_order(loop);
	for (unsigned int i = clients; i-- > 0 && !collector->exiting;) {
		if (watched[WATCH_CLIENTS + i].revents)
			serve_client(loop, &loop->clients[i]);
		else if (!crowded || nrm_now() - loop->clients[i].since < CLIENT_PATIENCE)
			continue;
		drop_client(loop, i);
	}
	if (watched[WATCH_LISTENER].revents && !collector->exiting)
		accept_client(loop);
}

static void report_progress(const struct loop *loop)
{
	g_autoptr(GString) line = g_string_new(NULL);

	status_progress(&loop->collector, line);
	report(loop, SERVER_PROGRESS, false, line->str);
}

/* What is not sent now is sent later, or with the summary. */
static void report_notices(struct loop *loop)
{
	struct collector *collector = &loop->collector;
	g_autofree char *notices = status_notices(collector, collector->notices_told);
	char *rest = notices, *line;

	while (*rest && (line = strsep(&rest, "\n")) && report(loop, SERVER_NOTE, true, line))
		collector->notices_told += strlen(line) + 1;
}

static void do_periodic_work(struct loop *loop)
{
	const struct collector_config *config = loop->collector.config;
	uint64_t now = nrm_now();

	/* Nobody could ever reach or end a daemon whose directory is gone. */
	if (!config->private && now >= loop->next_look) {
		loop->next_look = now + SECOND;
		loop->stopping |= access(config->directory, F_OK) != 0;
	}
	if (config->private && now >= loop->next_notices) {
		loop->next_notices = now + NOTICE_INTERVAL;
		report_notices(loop);
	}
	if (config->progress && now >= loop->next_progress) {
		loop->next_progress = now + PROGRESS_INTERVAL;
		report_progress(loop);
	}
	if (loop->command_ended && !loop->wait_explained &&
	    now - loop->command_ended > 2 * SECOND) {
		loop->wait_explained = true;
		report(loop, SERVER_NOTE, false,
		       "the command has ended, and its children are still traced; Ctrl-C detaches and saves");
	}
	loop->stopping |= loop->deadline && now >= loop->deadline;
}

static bool private_work_is_over(struct loop *loop)
{
	struct collector *collector = &loop->collector;
	const struct collector_config *config = collector->config;

	/* A program that controls its own tracing may still have requests when the trace is full.
	 */
	if (collector->failure || (collector_is_done(collector) && !config->start_off))
		return true;
	if (config->launched)
		return loop->command_ended && (config->end_with_command || config->whole_system ||
					       !collector_targets(collector));
	return !config->whole_system && !collector_targets(collector) &&
	       !selection_prune(collector);
}

static struct nrm_error *attach_first_targets(struct collector *collector)
{
	const struct collector_config *config = collector->config;
	bool on = !config->start_off;

	/* A wrapped command connects to its engine as it starts. */
	if (config->engine->wrap_command)
		NRM_TRY(collector_begin(collector));
	if (config->whole_system) {
		NRM_TRY(selection_add_all(collector));
		return on ? selection_on(collector) : NULL;
	}
	if (config->launched)
		return selection_add_launched(collector, config->launched, on);
	return selection_add(collector, (const pid_t *)config->pids->data, config->pids->len, on,
			     0);
}

static struct nrm_error *start(struct loop *loop)
{
	static const int endings[] = { SIGHUP,	SIGINT,	 SIGQUIT, SIGTERM,
				       SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU };
	const struct collector_config *config = loop->collector.config;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
		sigaddset(&set, endings[i]);
	loop->signals = signalfd(-1, &set, SFD_CLOEXEC);
	if (loop->signals < 0)
		return nrm_error_os(errno, "cannot watch for signals");
	NRM_TRY(directory_listen(config->directory, &loop->listener));
	if (config->private)
		NRM_TRY(attach_first_targets(&loop->collector));
	loop->next_progress = nrm_now() + 2 * PROGRESS_INTERVAL;
	if (config->seconds > 0)
		loop->deadline = nrm_now() + (uint64_t)(MIN(config->seconds, 1e9) * SECOND);
	return NULL;
}

static void finish(struct loop *loop)
{
	struct collector *collector = &loop->collector;
	g_autoptr(GString) summary = g_string_new(NULL);
	struct nrm_error *error = collector_finish(collector, summary);

	if (error)
		report(loop, SERVER_FAILED, true, nrm_error_message(error));
	else
		report(loop, SERVER_SAVED, collector->noteworthy, summary->str);
	nrm_error_free(error);
}

static void serve(struct loop *loop)
{
	bool private = loop->collector.config->private;

	report(loop, SERVER_READY, false, "");
	if (!private) {
		close(loop->link);
		loop->link = -1;
	}
	while (!loop->stopping && !loop->collector.exiting &&
	       !(private && private_work_is_over(loop))) {
		wait_and_serve(loop);
		do_periodic_work(loop);
	}
}

void server_main(const struct collector_config *config, int link)
{
	struct loop loop = { .link = link, .listener = -1 };
	struct collector *collector = &loop.collector;
	struct nrm_error *error;

	collector_init(collector, config);
	take_order(&loop);
	error = loop.stopping ? nrm_error_new("swtrace ended before tracing began") : start(&loop);
	if (!error)
		serve(&loop);
	/* A daemon that was never used has nothing to leave behind. */
	if (error || loop.cancelled || (!config->private && !collector->recording)) {
		nrm_error_free(collector->exiting ? NULL : collector_discard(collector));
		output_discard(collector->output);
	} else {
		finish(&loop);
	}
	stop_listening(&loop);
	if (config->private)
		directory_remove_private(config->directory);
	if (error)
		report(&loop, SERVER_FAILED, true, nrm_error_message(error));
	nrm_error_free(error);
}
