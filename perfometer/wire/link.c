// SPDX-License-Identifier: MIT
#include "perfometer/wire/link.h"

#include <errno.h>
#include <glib-unix.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "perfometer/wire/cipher.h"

/* Silence is counted in timer ticks, so that time in which we did not run is not held against a
 * peer. */
#define SILENT_SECONDS 6
#define MAX_UNSENT_BYTES (8 << 20)
#define MAX_UNPROVEN_LINKS 512

struct wire_link {
	int fd; /* -1 while dialing, and once closed. */
	bool closed;
	bool awaits_room;
	bool sent_lately;
	unsigned int silent_seconds;
	const struct wire_key *key;
	const struct wire_handler *handler;
	void *data;
	struct wire_cipher cipher;
	GByteArray *in, *out;
	struct nrm_error *failure; /* From sending; reported by the main loop. */
	GList node;
	GList unproven_node;
};

/* One epoll set: the main loop's own poll() would cost time for every link at every wake-up. */
static int epoll_fd = -1;
static GQueue links, unproven;

static gboolean free_link(void *data)
{
	struct wire_link *link = data;

	g_byte_array_unref(link->in);
	g_byte_array_unref(link->out);
	nrm_error_free(link->failure);
	g_free(link);
	return G_SOURCE_REMOVE;
}

static void leave_unproven(struct wire_link *link)
{
	if (link->unproven_node.data)
		g_queue_unlink(&unproven, &link->unproven_node);
	link->unproven_node.data = NULL;
}

void wire_link_close(struct wire_link *link)
{
	if (!link || link->closed)
		return;
	link->closed = true;
	if (link->fd < 0)
		return; /* dialed() frees it. */
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, link->fd, NULL);
	close(link->fd);
	link->fd = -1;
	leave_unproven(link);
	g_queue_unlink(&links, &link->node);
	/* Callers up the stack may still look at it. */
	g_idle_add_full(G_PRIORITY_DEFAULT, free_link, link, NULL);
}

static void drop(struct wire_link *link, struct nrm_error *error)
{
	if (!link->closed) {
		wire_link_close(link);
		link->handler->closed(link->data, link->failure ? link->failure : error);
	}
	nrm_error_free(error);
}

static void fail_later(struct wire_link *link, struct nrm_error *error)
{
	nrm_error_free(link->failure);
	link->failure = error;
	shutdown(link->fd, SHUT_RDWR);
}

static void flush(struct wire_link *link)
{
	ssize_t sent =
		link->out->len ? send(link->fd, link->out->data, link->out->len, MSG_NOSIGNAL) : 0;

	/* After any other error, reading finds the end of the connection. */
	if (sent < 0)
		sent = errno == EAGAIN || errno == EINTR ? 0 : link->out->len;
	if (sent)
		g_byte_array_remove_range(link->out, 0, sent);
	if (link->awaits_room != (link->out->len > 0)) {
		struct epoll_event event = { EPOLLIN | (link->out->len ? EPOLLOUT : 0), { link } };

		link->awaits_room = !link->awaits_room;
		epoll_ctl(epoll_fd, EPOLL_CTL_MOD, link->fd, &event);
	}
}

void wire_link_send_text(struct wire_link *link, const char *text)
{
	size_t size = strlen(text);

	if (link->closed || link->failure || link->cipher.stage != WIRE_PROVEN)
		return;
	if (size > WIRE_MAX_MESSAGE || link->out->len > MAX_UNSENT_BYTES) {
		fail_later(link, nrm_error_coded(ENOBUFS, "there is too much to send"));
		return;
	}
	wire_cipher_write(&link->cipher, text, size, link->out);
	link->sent_lately = true;
	if (!link->awaits_room)
		flush(link);
}

void wire_link_send(struct wire_link *link, json_t *message)
{
	char *text = wire_message_text(message);

	if (text)
		wire_link_send_text(link, text);
	free(text);
	json_decref(message);
}

static struct nrm_error *deliver(struct wire_link *link, const struct wire_frame *frame)
{
	g_autoptr(json_t) message = NULL;
	enum wire_type type;

	NRM_TRY(wire_message_parse(frame->text, frame->size, &type, &message));
	return link->handler->received(link->data, type, message);
}

static struct nrm_error *take_frames(struct wire_link *link)
{
	size_t used = 0;

	while (!link->closed) {
		bool was_proven = link->cipher.stage == WIRE_PROVEN;
		struct wire_frame frame;

		NRM_TRY(wire_cipher_read(&link->cipher, link->in->data + used, link->in->len - used,
					 link->out, &frame));
		if (!frame.consumed)
			break;
		used += frame.consumed;
		if (link->cipher.stage != WIRE_PROVEN) {
			/* A peer with another key learns so from our proof. */
			flush(link);
			continue;
		}
		link->silent_seconds = 0;
		leave_unproven(link);
		if (!was_proven && link->handler->opened)
			link->handler->opened(link->data);
		if (frame.size)
			NRM_TRY(deliver(link, &frame));
	}
	g_byte_array_remove_range(link->in, 0, used);
	return NULL;
}

static struct nrm_error *receive(struct wire_link *link)
{
	uint8_t bytes[WIRE_MAX_MESSAGE];
	ssize_t size = recv(link->fd, bytes, sizeof(bytes), 0);

	if (size < 0 && (errno == EAGAIN || errno == EINTR))
		return NULL;
	if (size < 0)
		return nrm_error_os(errno, "the connection broke");
	if (!size || link->failure)
		return nrm_error_coded(ECONNRESET, "the other end closed the connection");
	g_byte_array_append(link->in, bytes, size);
	return take_frames(link);
}

static gboolean serve_links(int fd, GIOCondition condition G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
	struct epoll_event events[256];
	int count = epoll_wait(fd, events, G_N_ELEMENTS(events), 0);

	for (int i = 0; i < count; i++) {
		struct wire_link *link = events[i].data.ptr;
		struct nrm_error *error = NULL;

		if (!link->closed && (events[i].events & EPOLLOUT))
			flush(link);
		if (!link->closed && (events[i].events & ~EPOLLOUT))
			error = receive(link);
		if (error)
			drop(link, error);
	}
	return G_SOURCE_CONTINUE;
}

static gboolean check_pulses(void *data G_GNUC_UNUSED)
{
	g_autoptr(GList) all = g_list_copy(links.head);

	for (GList *node = all; node; node = node->next) {
		struct wire_link *link = node->data;

		if (++link->silent_seconds > SILENT_SECONDS)
			drop(link,
			     nrm_error_coded(ETIMEDOUT, "the other end has been silent for %d s",
					     SILENT_SECONDS));
		else if (!link->sent_lately)
			wire_link_send_text(link, "");
		link->sent_lately = false;
	}
	return G_SOURCE_CONTINUE;
}

static void start(struct wire_link *link, int fd, bool dialed)
{
	struct epoll_event event = { EPOLLIN, { link } };

	if (epoll_fd < 0) {
		epoll_fd = epoll_create1(EPOLL_CLOEXEC);
		if (epoll_fd >= 0)
			g_unix_fd_add(epoll_fd, G_IO_IN, serve_links, NULL);
		g_timeout_add_seconds(1, check_pulses, NULL);
	}
	link->fd = fd;
	g_queue_push_tail_link(&links, &link->node);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event))
		fail_later(link, nrm_error_os(errno, "cannot watch the connection"));
	wire_cipher_start(&link->cipher, link->key, dialed, link->out);
	flush(link);
}

static struct wire_link *new_link(const struct wire_key *key, const struct wire_handler *handler,
				  void *data)
{
	struct wire_link *link = g_new(struct wire_link, 1);

	*link = (struct wire_link){
		.fd = -1,
		.key = key,
		.handler = handler,
		.data = data,
		.in = g_byte_array_new(),
		.out = g_byte_array_new(),
		.node.data = link,
	};
	return link;
}

struct wire_link *wire_link_accept(int fd, const struct wire_key *key,
				   const struct wire_handler *handler, void *data)
{
	struct wire_link *link = new_link(key, handler, data);

	/* The oldest makes room, so that idle strangers cannot lock the user out. */
	if (unproven.length >= MAX_UNPROVEN_LINKS) {
		struct wire_link *oldest = g_queue_peek_head(&unproven);

		leave_unproven(oldest);
		fail_later(oldest,
			   nrm_error_coded(ETIMEDOUT, "the other end did not prove its key"));
	}
	link->unproven_node.data = link;
	g_queue_push_tail_link(&unproven, &link->unproven_node);
	start(link, fd, false);
	return link;
}

static void dialed(void *data, int fd, struct nrm_error *error)
{
	struct wire_link *link = data;

	if (!link->closed && !error) {
		start(link, fd, true);
		return;
	}
	if (fd >= 0)
		close(fd);
	drop(link, error);
	free_link(link);
}

struct wire_link *wire_link_dial(const struct wire_address *address, const struct wire_key *key,
				 const struct wire_handler *handler, void *data)
{
	struct wire_link *link = new_link(key, handler, data);

	wire_dial(address, dialed, link);
	return link;
}
