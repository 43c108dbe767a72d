/* SPDX-License-Identifier: MIT */
/* Decodes the records of perf_event_open(2). */
#ifndef SWTRACE_ENGINES_SAMPLER_PERF_RECORDS_H
#define SWTRACE_ENGINES_SAMPLER_PERF_RECORDS_H

#include <linux/perf_event.h>

#include "swtrace/engines/sampler/record.h"

/* The fields that every record has. */
#define PERF_IDENTITY (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID)

/* What the events that share a ring put into it. */
struct perf_layout {
	uint64_t sample_type;
	uint64_t period; /* Unless samples carry their own. */
	bool switches; /* Samples are switch states, and a loss is one of events. */
};

/* NULL for a record that is of no use or malformed. *id is that of the event that wrote it. */
struct record *perf_record_decode(const struct perf_layout *layout,
				  const struct perf_event_header *header, uint64_t *id);

#endif
