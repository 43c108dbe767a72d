/* SPDX-License-Identifier: MIT */
/*
 * A program's seccomp filters, which may kill it for a call that the tracer has it make. They are
 * read when the program installs them, or from the kernel where that is permitted. A filter of one
 * thread is taken to hold for its whole process.
 */
#ifndef SWTRACE_TRACER_FILTER_H
#define SWTRACE_TRACER_FILTER_H

#include <glib.h>

#include "swtrace/tracer/arch.h"

struct process;
struct thread;

/* A filter and those installed before it. It never changes, and lives as long as the tracer. */
struct filter;

GHashTable *filters_new(void);

/* At the entry and at the end of any call that the tracer sees. */
void filter_before_call(struct thread *thread);
void filter_after_call(struct thread *thread, bool failed);
/* At a stop: learns of filters that were installed while the thread's calls were not seen. */
void filter_catch_up(struct thread *thread);

/* `next` is the address after the call's instruction. */
bool filter_allows(const struct process *process, const struct system_call *call, uint64_t next);
/* Whether the call is allowed with any arguments, from any address. */
bool filter_allows_always(const struct process *process, int64_t number);
/* Whether a filter is known to look at the address from which a call is made. */
bool filter_reads_address(const struct process *process);

#endif
