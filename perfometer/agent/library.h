/* SPDX-License-Identifier: MIT */
/* The memory shared with a program that called perfometer(). Nothing in it is trusted. */
#ifndef PERFOMETER_AGENT_LIBRARY_H
#define PERFOMETER_AGENT_LIBRARY_H

#include <glib.h>

#include "libnrm/error.h"

struct mpi_job {
	uint32_t rank;
	uint32_t ranks; /* 0 without MPI. */
	GArray *peers; /* For rank 0, a struct wire_address for each rank; else NULL. */
};

/*
 * Closes the descriptors that came from the program, so call it before any is opened, GLib's too.
 * The other calls do nothing unless this one has succeeded.
 */
NRM_MUST_CHECK struct nrm_error *library_attach(struct mpi_job *ret);
/* Lets perfometer() return. From then on, `woken` runs in the main loop when the program asks. */
void library_release(uint16_t port, GSourceFunc woken);
/* Moves new marks to the journal. */
void library_read_marks(void);
/* Hands the program's own counters to the metrics. */
void library_read_counters(void);
bool library_asks_to_stop(void);
void library_stopped(void);

#endif
