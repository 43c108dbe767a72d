/* SPDX-License-Identifier: MIT */
/* The collector's side of the qemu engine. standalone/ holds the plugin. */
#ifndef SWTRACE_ENGINES_QEMU_QEMU_H
#define SWTRACE_ENGINES_QEMU_QEMU_H

#include <glib.h>

#include "swtrace/engines/qemu/shared.h"
#include "swtrace/recording/recording.h"

/* command.c */

struct nrm_error *qemu_probe(const struct trace_options *options);
struct nrm_error *qemu_wrap_command(const struct trace_options *options, const char *directory,
				    char *const *argv, char ***ret);

/* code.c: turns the plugin's regions and blocks into the trace's, when they are first recorded. */

struct qemu_code {
	struct recording *recording;
	const struct qemu_shared *shared;
	/* By the plugin's id: the trace's token for a block whose records can be passed on, or 0.
	 */
	uint32_t *tokens;
	GHashTable *mappings; /* By region id. */
};

void qemu_code_init(struct qemu_code *code, struct recording *recording,
		    const struct qemu_shared *shared);
void qemu_code_deinit(struct qemu_code *code);
/* Appends the entries of --function in a region. */
void qemu_code_search(struct qemu_code *code, pid_t pid, uint32_t region, GArray *entries);
/* Fills in code->tokens[id] where that can be done. */
void qemu_code_define(struct qemu_code *code, pid_t pid, uint32_t id);

/* An execution of a block that may lack instructions or values. */
struct qemu_partial {
	uint32_t id;
	uint32_t insn_limit;
	uint32_t value_count;
	bool without_last;
	uint64_t values[NRM_MAX_BLOCK_VALUES];
};

/* Records it up to either limit. False when there is no such block. */
bool qemu_code_record(struct qemu_code *code, pid_t pid, struct track *track, uint64_t time,
		      const struct qemu_partial *partial);

/* ring.c: reads one thread's ring into its track. */

struct qemu_ring {
	struct qemu_code *code;
	struct qemu_thread *shared;
	const uint8_t *bytes;
	pid_t pid;
	pid_t tid;
	uint32_t segment;
	uint32_t offset;
	uint64_t time;
	struct track *track; /* NULL while its records are not wanted. */
	char process_name[QEMU_NAME_BYTES];
	bool corrupt;
};

/* Takes what is final, at most one ring's worth. Only the records of `epoch` are kept. */
void qemu_ring_read(struct qemu_ring *ring, uint32_t epoch);
/* Once the thread is gone: takes what its last block got done. */
void qemu_ring_read_rest(struct qemu_ring *ring, bool killed);
void qemu_ring_close_track(struct qemu_ring *ring, enum nrm_task_change why, uint64_t value,
			   const char *text);

#endif
