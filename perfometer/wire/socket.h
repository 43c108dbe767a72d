/* SPDX-License-Identifier: MIT */
/* TCP addresses, listening and dialing, on GLib's main loop. */
#ifndef PERFOMETER_WIRE_SOCKET_H
#define PERFOMETER_WIRE_SOCKET_H

#include "libnrm/error.h"

#define WIRE_LOOPBACK "127.0.0.1"

struct wire_address {
	char host[256];
	uint16_t port;
};

/* `what` names the text in a message. Port 0 passes. */
NRM_MUST_CHECK struct nrm_error *wire_port_parse(const char *what, const char *text, uint16_t *ret);
NRM_MUST_CHECK struct nrm_error *wire_host_parse(const char *what, const char *text,
						 struct wire_address *ret);
/* HOST:PORT, [IPV6]:PORT, "HOST PORT", or a PORT on the loopback address. */
NRM_MUST_CHECK struct nrm_error *wire_address_parse(const char *what, const char *text,
						    struct wire_address *ret);
/* The caller frees it. */
char *wire_address_text(const struct wire_address *address);

struct wire_listener;

/* Port 0 is replaced with a free one. `accepted` owns the descriptor. */
NRM_MUST_CHECK struct nrm_error *wire_listen(struct wire_address *address, void (*accepted)(int fd),
					     struct wire_listener **ret);
void wire_listener_close(struct wire_listener *listener); /* Accepts NULL. */

/* Calls `done` later, from the main loop. It owns the descriptor or the error. */
void wire_dial(const struct wire_address *address,
	       void (*done)(void *data, int fd, struct nrm_error *error), void *data);

/* A connection takes a descriptor, and a counter takes one a thread. */
void wire_raise_file_limit(void);

#endif
