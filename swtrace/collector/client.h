/* SPDX-License-Identifier: MIT */
/* How swtrace's commands ask a running collector. */
#ifndef SWTRACE_COLLECTOR_CLIENT_H
#define SWTRACE_COLLECTOR_CLIENT_H

#include <glib.h>
#include <pitrace_collector.h>

#include "libnrm/error.h"

struct client_request {
	enum collector_operation operation;
	uint32_t flags;
	uint64_t value;
	uint64_t extra;
	const GArray *pids; /* Of pid_t, or NULL. */
	const char *text;
};

struct client_reply {
	int code; /* PU_ */
	uint64_t value;
	char text[2 * COLLECTOR_MAX_TEXT];
};

/* Whether a collector listens in the directory. */
bool client_reaches(const char *directory);
/* Fails only when there is no reply, and with ENOTCONN when there is no collector. */
NRM_MUST_CHECK struct nrm_error *client_exchange(const char *directory,
						 const struct client_request *request,
						 struct client_reply *ret);
/*
 * Asks the user's collector or, failing that, the one of the user's only `swtrace run`, and prints
 * the reply's remarks on standard error. A refusal is an error.
 */
NRM_MUST_CHECK struct nrm_error *client_command(const struct client_request *request);
/* Prints the notices of the recording on standard error, if the collector is still there. */
void client_say_notices(void);
/* Asks a question, and prints the answer on standard output. */
NRM_MUST_CHECK struct nrm_error *client_print(enum collector_operation operation);

#define CLIENT_COMMAND(...) client_command(&(struct client_request){ __VA_ARGS__ })

#endif
