/* SPDX-License-Identifier: MIT */
/*
 * The tracer behind the ptrace and fast engines. One thread makes every ptrace request, so nothing
 * here is locked. Whenever a traced thread stops, the tracer brings it to the program's own state,
 * records what it did, and chooses how it runs on: see thread_advance().
 */
#ifndef SWTRACE_TRACER_TRACER_H
#define SWTRACE_TRACER_TRACER_H

#include <glib.h>

#include "swtrace/recording/engine.h"
#include "swtrace/tracer/accelerator.h"

struct thread;

struct tracer {
	struct recording *recording;
	const struct trace_options *options;
	struct images *images;
	struct outlet_workers *workers;
	const struct accelerator *accelerator; /* May be NULL. */
	void *accelerator_state;
	GHashTable *threads; /* By tid. */
	GHashTable *processes; /* By pid. */
	GHashTable *unclaimed; /* Wait statuses of new tasks that no parent has reported, by tid. */
	GHashTable *filters; /* See filter.h. */
	GHashTable *plain_devices; /* A set; see apply_file_mapping(). */
	GQueue deferred; /* Pairs of a tid and a wait status that are still to be handled. */
	struct thread *focus; /* When set, the only one to wait for. */
	unsigned int waits_without_polling; /* See tracer_poll_for_stop(). */
	bool function_sought;
	bool function_found;
};

/* From any thread: has the tracer poll its accelerator soon. */
void tracer_wake(struct tracer *tracer);

#endif
