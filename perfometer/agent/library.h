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
/*
 * Lets perfometer() return. From then on, `woken` runs in the main loop when the program has made a
 * mark or, with `wants_sample`, asks for a sample or to stop.
 */
void library_release(uint16_t port, void (*woken)(bool wants_sample));

/* Notes how the program's own counters stand now, and returns the journal's time of that. */
double library_read(void);
/*
 * Moves the marks up to that time to the journal. Before each it hands the counters as they stood
 * at the mark to the metrics, and calls `end_phase`; a program with no counters needs neither.
 */
void library_take_marks(void (*end_phase)(double time));
/* Hands the counters of library_read() to the metrics. */
void library_report_counters(void);
bool library_asks_to_stop(void);
void library_stopped(void);

#endif
