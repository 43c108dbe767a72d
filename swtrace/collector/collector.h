/* SPDX-License-Identifier: MIT */
/* The collector's state, shared by the files of this folder. One thread uses it. */
#ifndef SWTRACE_COLLECTOR_COLLECTOR_H
#define SWTRACE_COLLECTOR_COLLECTOR_H

#include "swtrace/collector/message.h"
#include "swtrace/collector/server.h"
#include "swtrace/engines/sampler/options.h"
#include "swtrace/system/process.h"

/* The errno values of errors that libperfutil reports with codes of their own. */
#define WRONG_STATE EBADFD
#define NO_BUFFER ENODATA
#define BUFFER_FULL ENOBUFS

/* What the classic controls change. It is fixed once recording has begun. */
struct settings {
	struct trace_options options; /* Its `sampling` is set only in the collector's own copy. */
	struct sampling_options sampling;
	bool samples;
};

struct selected {
	struct process_id process;
	/* The program whose ITrace_On...() chose it and whose ITrace_Off() is to come, or pid 0. */
	struct process_id bracket;
};

struct collector {
	const struct collector_config *config;
	struct settings settings;
	bool armed;

	GArray *selection; /* struct selected */
	bool all_selected;
	bool on;

	/* Made when first needed, so that the settings can change until then. */
	const struct engine_ops *ops;
	struct engine *engine;
	struct recording *recording;
	uint64_t began; /* nrm_now() */
	size_t notices_told; /* So many bytes of them its starter has been sent already. */
	struct output *output; /* Where the trace streams to; NULL for the directory's spool. */
	int spool_fd;

	struct nrm_error *failure; /* The first that stopped the recording. */
	bool empty, noteworthy; /* Set by collector_finish(). */
	bool exiting;
};

/* collector.c: the recording's life. */
void collector_init(struct collector *collector, const struct collector_config *config);
void collector_reset_settings(struct collector *collector);
NRM_MUST_CHECK struct nrm_error *collector_configure(struct collector *collector,
						     const struct settings *settings);
/* The engine that records or, until recording begins, the one that would. */
NRM_MUST_CHECK struct nrm_error *collector_engine(const struct collector *collector,
						  const struct engine_ops **ret);
/* Does nothing when it has begun. */
NRM_MUST_CHECK struct nrm_error *collector_begin(struct collector *collector);
void collector_drain(struct collector *collector);
/* Keeps the first error, and accepts NULL. */
void collector_fail(struct collector *collector, struct nrm_error *error);
bool collector_is_done(const struct collector *collector);
unsigned int collector_targets(const struct collector *collector);
bool collector_is_empty(const struct collector *collector);
/* `directory` is where a relative name starts. */
NRM_MUST_CHECK struct nrm_error *collector_snapshot(struct collector *collector, const char *name,
						    const char *directory, GString *summary);
NRM_MUST_CHECK struct nrm_error *collector_discard(struct collector *collector);
/* Detaches and completes the trace: in the output, or else in the spool. */
NRM_MUST_CHECK struct nrm_error *collector_finish(struct collector *collector, GString *summary);

/* selection.c: which processes are traced. `requester` opens a bracket, or is 0. */
NRM_MUST_CHECK struct nrm_error *selection_add(struct collector *collector, const pid_t *pids,
					       unsigned int count, bool on, pid_t requester);
NRM_MUST_CHECK struct nrm_error *selection_add_range(struct collector *collector, uint64_t first,
						     uint64_t last, bool on, pid_t requester);
NRM_MUST_CHECK struct nrm_error *selection_add_all(struct collector *collector);
/* For a command that waits before its exec. */
NRM_MUST_CHECK struct nrm_error *selection_add_launched(struct collector *collector, pid_t pid,
							bool on);
NRM_MUST_CHECK struct nrm_error *selection_on(struct collector *collector);
void selection_off(struct collector *collector);
void selection_close_bracket(struct collector *collector, pid_t requester);
void selection_clear(struct collector *collector);
/* Forgets the processes that have ended, and returns how many are left. */
unsigned int selection_prune(struct collector *collector);

/* majors.c: the classic record codes. `codes` has a bit for each; remarks go to `out`. */
NRM_MUST_CHECK struct nrm_error *majors_switch(struct collector *collector, uint64_t codes,
					       bool enable, GString *out);
uint64_t majors_list(const struct collector *collector, GString *out);

/* status.c: texts for people. */
/* The notices, a line each, less their first `from` bytes. Free with g_free(). */
char *status_notices(const struct collector *collector, size_t from);
void status_progress(const struct collector *collector, GString *out);
void status_describe(struct collector *collector, GString *out);
/* The line of totals; `name` may be NULL. */
void status_totals(const struct collector *collector, struct recording_totals totals,
		   const char *name, GString *out);
/* The engine, and what the trace lacks. */
void status_remarks(const struct collector *collector, GString *out);
bool status_is_noteworthy(const struct collector *collector);

/* requests.c: carries out what a client asks, and returns the PU_ code. */
int requests_answer(struct collector *collector, pid_t caller, const void *bytes, size_t size,
		    uint64_t *value, GString *text);

/* server.c */
void server_main(const struct collector_config *config, int link);

#endif
