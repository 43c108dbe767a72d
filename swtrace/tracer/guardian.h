/* SPDX-License-Identifier: MIT */
/*
 * The kernel leaves a dead tracer's breakpoints in place, and the next one that a program reaches
 * kills it. The guardian is a small process that removes them should the collector be killed.
 */
#ifndef SWTRACE_TRACER_GUARDIAN_H
#define SWTRACE_TRACER_GUARDIAN_H

#include "swtrace/tracer/arch.h"

struct guardian;

struct leftover {
	pid_t tid;
	uint8_t original[sizeof(host_arch.breakpoint)];
	uint64_t address; /* Of a breakpoint in code; 0 for the thread's debug registers. */
};

/* NULL when it cannot be started; the other calls accept that. */
struct guardian *guardian_start(void);
void guardian_stop(struct guardian *guardian);

/* Keeps a copy in *entry, which is NULL until then. */
void guardian_add(struct guardian *guardian, struct leftover **entry, struct leftover leftover);
void guardian_remove(struct leftover **entry);

#endif
