/* SPDX-License-Identifier: MIT */
/* One perf_event_open() event, counted over some threads and all that they start. */
#ifndef PERFOMETER_AGENT_EVENT_COUNTER_H
#define PERFOMETER_AGENT_EVENT_COUNTER_H

#include <glib.h>

#include "libnrm/error.h"

struct counted_event {
	uint32_t type;
	uint64_t config;
	bool in_kernel; /* Happens there only, so a count of user code would be a false zero. */
};

struct event_reading {
	uint64_t value;
	uint64_t enabled;
	uint64_t running;
};

struct event_counter;

NRM_MUST_CHECK struct nrm_error *event_counter_open(const struct counted_event *event,
						    const GArray *threads,
						    struct event_counter **ret);
void event_counter_close(struct event_counter *counter); /* Accepts NULL. */
/* Events since the last call; NAN when the hardware had no counter free for it. */
double event_counter_take(struct event_counter *counter);

/*
 * A thread's events, from the change in its reading on each kind of core. They are scaled up for
 * the time in which others had the hardware, but not for the time that it spent on another kind.
 */
double event_readings_scale(const struct event_reading *changes, unsigned int kinds);

#endif
