/* SPDX-License-Identifier: MIT */
/* What recording.c, track.c and instructions.c share. */
#ifndef SWTRACE_RECORDING_INTERNAL_H
#define SWTRACE_RECORDING_INTERNAL_H

#include <glib.h>
#include <stdatomic.h>

#include "swtrace/images/images.h"
#include "swtrace/recording/recording.h"

struct recording {
	const struct trace_options *options;
	struct nrm_writer *writer;
	struct images *images;

	uint32_t arch;
	bool guest;
	bool windowed;
	GMutex window_lock; /* Held while instructions are numbered. */
	_Atomic uint64_t position;

	_Atomic uint64_t instructions, skipped, samples, gaps, thread_count;

	_Atomic unsigned int crashes;
	_Atomic int crashed_pid, crash_signal; /* Of the first. */

	GMutex lock; /* For what follows. */
	GHashTable *tracks; /* The latest of each thread, open or resting. */
	GHashTable *annotations; /* Streams of threads that have no track. */
	GHashTable *spaces; /* By pid. */
	GHashTable *seen_tids; /* An exec gives a thread a further track. */
	GHashTable *open_tracks; /* How many, by pid. */
	GPtrArray *notices;
	GThread *flusher;
	GCond closing_changed;
	bool closing;
};

struct track {
	struct recording *recording;
	struct nrm_stream *stream;
	const struct nrm_space *space; /* The stream holds it. */
	pid_t pid;
	pid_t tid;
	char *program; /* What /proc/PID/exe named, to notice an exec while tracing was off. */
	bool resting; /* Closed, but it may be opened again. */
	bool ended; /* It exited or replaced its program. */
	bool exited;
	bool outside; /* Its last instruction was passed over. */
	uint64_t skipped; /* Not yet stated in a gap. */
	int signal; /* The last that it took. */
	bool in_call;
	struct nrm_event call; /* Its last system call. */
};

/* With the lock held. */
static inline struct nrm_space *space_of(const struct recording *recording, pid_t pid)
{
	return g_hash_table_lookup(recording->spaces, GINT_TO_POINTER(pid));
}

/* The trace has reached the size at which it is to stop. */
bool recording_is_full(const struct recording *recording);
/* Writes the gap for the instructions that have been passed over since the last one. */
void track_state_skipped(struct track *track, uint64_t time);
void track_free(void *argument);

#endif
