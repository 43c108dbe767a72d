/* SPDX-License-Identifier: MIT */
/*
 * A proven, encrypted connection that carries messages, on GLib's main loop. No call blocks or
 * calls back before it returns. A peer that is silent for some seconds, or does not read, is
 * dropped.
 */
#ifndef PERFOMETER_WIRE_LINK_H
#define PERFOMETER_WIRE_LINK_H

#include "perfometer/wire/key.h"
#include "perfometer/wire/message.h"
#include "perfometer/wire/socket.h"

struct wire_link;

struct wire_handler {
	/* Both ends have proved the key, and messages may be sent. Optional. */
	void (*opened)(void *data);
	/* Borrows the message. An error drops the link. */
	struct nrm_error *(*received)(void *data, enum wire_type type, json_t *message);
	/* The link is gone. Borrows the error. */
	void (*closed)(void *data, const struct nrm_error *error);
};

/* Both borrow `key` and `handler` for the life of the link. */
struct wire_link *wire_link_dial(const struct wire_address *address, const struct wire_key *key,
				 const struct wire_handler *handler, void *data);
struct wire_link *wire_link_accept(int fd, const struct wire_key *key,
				   const struct wire_handler *handler, void *data);
/* Consumes the message. */
void wire_link_send(struct wire_link *link, json_t *message);
void wire_link_send_text(struct wire_link *link, const char *text);
/* Nothing calls back after this. Accepts NULL. */
void wire_link_close(struct wire_link *link);

#endif
