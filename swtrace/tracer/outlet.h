/* SPDX-License-Identifier: MIT */
/*
 * A thread's way into its track. Buffers of records are coded on worker threads while the program
 * runs on, and whatever is written after one waits its turn behind it.
 */
#ifndef SWTRACE_TRACER_OUTLET_H
#define SWTRACE_TRACER_OUTLET_H

#include "swtrace/recording/recording.h"

struct outlet_workers;
struct outlet;

struct outlet_workers *outlet_workers_new(void);
/* Returns once nothing is waiting in any outlet. */
void outlet_workers_wait(struct outlet_workers *workers);
void outlet_workers_free(struct outlet_workers *workers);

struct outlet *outlet_open(struct outlet_workers *workers, struct track *track);
void outlet_close(struct outlet *outlet);
/* The track, once all that was written has reached it. */
struct track *outlet_track(struct outlet *outlet);

/* These stamp the current time. The first accepts a NULL outlet, and then does nothing. */
void outlet_event(struct outlet *outlet, const struct nrm_event *event);
void outlet_change(struct outlet *outlet, enum nrm_task_change what, uint64_t value,
		   const char *text);
void outlet_transition(struct outlet *outlet, enum nrm_transition_kind what, uint64_t number,
		       uint64_t address);
void outlet_gap(struct outlet *outlet, enum nrm_gap_reason reason, const char *text);
void outlet_step(struct outlet *outlet, const struct nrm_step *step);

/* Writes to the track, on any thread, in its turn. */
typedef void outlet_work_fn(struct track *track, void *context);

/* For work on so many bytes of records. Waits when the workers are too far behind. */
void outlet_work(struct outlet *outlet, size_t size, outlet_work_fn *task, void *context);

#endif
