/* SPDX-License-Identifier: MIT */
/*
 * The collector's process. It has a session of its own, so that nothing typed at a terminal ends
 * it in the middle of a step. It talks with its starter over a link, besides serving its socket.
 */
#ifndef SWTRACE_COLLECTOR_SERVER_H
#define SWTRACE_COLLECTOR_SERVER_H

#include <glib.h>
#include <pitrace_collector.h>

#include "swtrace/recording/engine.h"
#include "swtrace/recording/output.h"

struct collector_config {
	const char *directory;
	int lock_fd; /* Held for the collector's life; -1 for none. */
	const char *engine_name; /* For instructions; NULL chooses one. */
	struct trace_options options;
	bool ends_when_freed; /* `swtrace init` started it. */

	/* The rest is for a private collector, which saves its trace and ends with its starter. */
	bool private;
	const struct engine_ops *engine;
	struct output *output;
	const char *command_line;
	pid_t launched; /* It waits before its exec. */
	const GArray *pids;
	bool whole_system;
	bool start_off;
	bool end_with_command;
	bool progress;
	double seconds;
};

/* From the starter. Closing the link has a private collector save its trace and end. */
enum server_order {
	SERVER_START,
	SERVER_COMMAND_ENDED,
	SERVER_CANCEL, /* End, and leave no trace file. */
};

struct server_message {
	enum server_order order;
	int status; /* With SERVER_COMMAND_ENDED: its wait status. */
};

enum server_report_kind {
	SERVER_READY,
	SERVER_PROGRESS,
	SERVER_NOTE,
	SERVER_SAVED, /* The last: `text` is the summary. */
	SERVER_FAILED, /* The last: `text` is the cause and the remedy. */
};

struct server_report {
	enum server_report_kind kind;
	bool noteworthy; /* The summary says that something is missing. */
	char text[2 * COLLECTOR_MAX_TEXT];
};

struct server {
	pid_t pid;
	int link;
};

/* The collector is our child. It does nothing until SERVER_START. */
NRM_MUST_CHECK struct nrm_error *server_spawn(const struct collector_config *config,
					      struct server *ret);
void server_send(const struct server *server, enum server_order order);
void server_send_status(const struct server *server, int status);
/* Waits for a report. False when the collector is gone. */
bool server_receive(const struct server *server, struct server_report *ret);
/* Starts the user's collector, to run on after us, and returns when it is ready. */
NRM_MUST_CHECK struct nrm_error *server_start_daemon(const char *engine_name,
						     const struct trace_options *options,
						     bool ends_when_freed);

#endif
