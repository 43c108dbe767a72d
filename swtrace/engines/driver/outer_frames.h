/* SPDX-License-Identifier: MIT */
/* The calls that a thread is in when its recording begins. */
#ifndef SWTRACE_ENGINES_DRIVER_OUTER_FRAMES_H
#define SWTRACE_ENGINES_DRIVER_OUTER_FRAMES_H

#include "swtrace/recording/recording.h"

struct waiting_thread {
	pid_t pid, tid;
	const uint64_t *registers; /* In the order of the driver's records. */
	uint64_t address;
};

/* Returns where the stack that the thread is on ends. */
uint64_t outer_frames_store(struct images *images, struct track *track, uint64_t time,
			    const struct waiting_thread *thread);

#endif
