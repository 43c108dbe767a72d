/* SPDX-License-Identifier: MIT */
/* The events that can trigger a sample, by name. */
#ifndef SWTRACE_ENGINES_SAMPLER_EVENTS_H
#define SWTRACE_ENGINES_SAMPLER_EVENTS_H

#include <glib.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/types.h>

#include "libnrm/error.h"

#define EVENT_TIMER "cpu-clock"

enum event_class {
	EVENT_CLOCK,
	EVENT_SOFTWARE,
	EVENT_IN_KERNEL, /* Happens only in kernel code. */
	EVENT_HARDWARE,
};

struct event {
	enum event_class class;
	uint32_t type;
	uint64_t config[3];
	bool is_raw; /* Given as rNNNN, which names no PMU. */
};

/* NULL is the timer. */
NRM_MUST_CHECK struct nrm_error *event_find(const char *name, struct event *ret);
/* Attributes that select the event, and nothing else. */
struct perf_event_attr event_attributes(const struct event *event);
/* perf_event_open(2) */
int event_open(struct perf_event_attr *attributes, pid_t tid, int cpu);
/*
 * The same where there may be several kinds of core (perf_core_kinds()): an event that names no
 * PMU gets that of the CPU. One that names another kind's fails with ENOENT.
 */
int event_open_on_core(const struct perf_event_attr *attributes, pid_t tid, int cpu, bool is_raw,
		       const uint32_t *kinds, unsigned int kind_count);
/* 0 when this user can sample the event in a program of theirs, else an errno value. */
int event_try(const struct event *event, bool kernel);
/* The reason behind a failure of event_open(), and the remedy. */
NRM_RETURNS_ERROR struct nrm_error *event_refusal(int code, const char *what, int needed_paranoia);
/* A line for each event: its name, its kind, and whether it can be used here. */
void event_print_list(FILE *out);
/* Spreads a value over the bits that a PMU's format, such as "config:0-7,32-35", names. */
bool event_apply_format(struct event *event, const char *format, uint64_t value);

#endif
