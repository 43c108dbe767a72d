/* SPDX-License-Identifier: MIT */
#ifndef LIBPERFUTIL_PERFOMETER_MONITORING_H
#define LIBPERFUTIL_PERFOMETER_MONITORING_H

#include <perfometer_shared.h>

/* NULL while monitoring is off. What it pointed to stays mapped, for threads that still use it. */
extern struct perfometer_shared *_Atomic perfometer_memory;

struct perfometer_job {
	uint32_t rank;
	uint32_t ranks; /* 0 without MPI. */
	const struct perfometer_peer *peers; /* Rank 0 only. */
};

/* Returns the port on which the program can be watched, or 0. It prints why it failed. */
uint32_t perfometer_begin(const struct perfometer_job *job);
void perfometer_wake_agent(struct perfometer_shared *shared, enum perfometer_request why);

/* Starts the agent so that it is no child of the caller. Returns its pid, or -errno. */
int perfometer_spawn_agent(int memory_fd, int ready_fd);

#endif
