/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_COLLECTOR_MESSAGE_H
#define SWTRACE_COLLECTOR_MESSAGE_H

#include <pitrace_collector.h>

#include "libnrm/error.h"

#define MESSAGE_MAX_BYTES                                                           \
	(sizeof(struct collector_request) + COLLECTOR_MAX_PIDS * sizeof(uint32_t) + \
	 COLLECTOR_MAX_TEXT)

struct message {
	struct collector_request header;
	pid_t pids[COLLECTOR_MAX_PIDS];
	char text[COLLECTOR_MAX_TEXT];
};

/* Checks a request's layout, and that its pids are positive. */
NRM_MUST_CHECK struct nrm_error *message_parse(const void *bytes, size_t size, struct message *ret);

#endif
