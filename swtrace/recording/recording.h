/* SPDX-License-Identifier: MIT */
/*
 * What engines write to. It applies --skip, --count and --every exactly, across all threads, and
 * has the names of the code that ran stored. Calls are thread-safe, but one thread at a time may
 * use a track.
 */
#ifndef SWTRACE_RECORDING_RECORDING_H
#define SWTRACE_RECORDING_RECORDING_H

#include <sys/types.h>

#include "libnrm/writer.h"
#include "swtrace/recording/events.h"
#include "swtrace/recording/options.h"

struct recording;
struct track; /* One thread, until it exits, execs or is detached. */
struct images;

/* Borrows `fd` and `options`. `info` is as for nrm_writer_open(). */
NRM_MUST_CHECK struct nrm_error *recording_open(int fd, const struct nrm_info *info,
						const struct trace_options *options,
						struct recording **ret);
/* Frees the recording, also on failure. Every track must be closed. */
NRM_MUST_CHECK struct nrm_error *recording_finish(struct recording *recording);
/* Call it once the engine has ended: stores the names that come late, or a notice of why not. */
void recording_store_names(struct recording *recording);
/* Writes a whole trace of everything so far to another file. */
NRM_MUST_CHECK struct nrm_error *recording_snapshot(struct recording *recording, int fd);

const struct trace_options *recording_options(const struct recording *recording);
struct nrm_writer *recording_writer(struct recording *recording);
struct images *recording_images(struct recording *recording);

struct recording_totals {
	uint64_t instructions; /* Recorded. */
	uint64_t skipped;
	uint64_t samples;
	uint64_t gaps; /* Without those that the user asked for. */
	uint64_t bytes;
	uint64_t threads;
	unsigned int crashes;
	int crashed_pid, crash_signal; /* Of the first. */
};

struct recording_totals recording_totals(struct recording *recording);
/* Nothing more is wanted: --count is reached, the size limit is, or writing failed. */
bool recording_done(struct recording *recording);
/* How many of the next instructions will be passed over, so an engine may only count them. */
uint64_t recording_to_skip(struct recording *recording);

/* A line that the user is shown as soon as may be, kept in the trace too. The same text is kept
 * once. */
void recording_notice(struct recording *recording, const char *format, ...) NRM_PRINTF(2, 3);
/* The notices, a line each, oldest first. Free with g_free(). */
char *recording_notices(struct recording *recording);
/* Stores a mark or a counter that came from outside the engine. */
void recording_annotate(struct recording *recording, pid_t pid, pid_t tid,
			const struct nrm_event *event);

/* The pids are those of a virtual machine, so /proc says nothing about them. */
void recording_use_guest(struct recording *recording);

/*
 * Processes that are announced here share the definitions of their code, wherever it is mapped.
 * Call these before the process's track_open(). Any other process has its blocks defined at its
 * own addresses, and its tokens are good for all such processes.
 */
void recording_exec(struct recording *recording, pid_t pid);
/* The child may use its parent's tokens; if they share memory, also the later ones. */
void recording_fork(struct recording *recording, pid_t parent, pid_t child, bool shares_memory);
/*
 * The home of a process's mapping, and how far the mapping lies above it. After this call the
 * process may use every token that was defined for that home, in whatever process.
 */
uint32_t recording_home(struct recording *recording, pid_t pid, uint32_t mapping, uint64_t *shift);
/*
 * Takes a block at its run-time addresses, and stores the names of its functions. Blocks that are
 * equal but for their place get the same token. Returns 0 after a failure.
 */
uint32_t recording_define_block(struct recording *recording, pid_t pid,
				const struct nrm_block *block);

/*
 * Takes its names from /proc when the thread still lives. A thread that had a track before keeps
 * its task, after a gap for the time in which tracing was off; one that has exited or is in
 * another program does not.
 */
struct track *track_open(struct recording *recording, pid_t pid, pid_t tid);
/* Write the NRM_TASK_EXIT, _EXEC or _DETACH event first. */
void track_close(struct track *track);
void track_name(struct track *track, const char *process_name, const char *thread_name);

/*
 * Times are as for nrm_stream_event(). What belongs to an instruction outside a window is dropped.
 * events.h makes the events that have many fields.
 */
void track_event(struct track *track, const struct nrm_event *event);
void track_change(struct track *track, uint64_t time, enum nrm_task_change what, uint64_t value,
		  const char *text);
void track_transition(struct track *track, uint64_t time, enum nrm_transition_kind what,
		      uint64_t number, uint64_t address);
void track_gap(struct track *track, uint64_t time, enum nrm_gap_reason reason, uint64_t count,
	       const char *text);

/* Accesses are left out under --no-data. */
void track_step(struct track *track, uint64_t time, const struct nrm_step *step);
/*
 * Returns the bytes taken, which is less than `size` only before a record that is cut or whose
 * token is not defined. See nrm_stream_records().
 */
size_t track_records(struct track *track, uint64_t time, const void *records, size_t size);
/*
 * Instructions that ran and were only counted. Those past recording_to_skip() should have been
 * recorded, and become a gap.
 */
void track_counted(struct track *track, uint64_t instructions);

#endif
