/* SPDX-License-Identifier: MIT */
/* Breakpoints in a thread's debug registers, and those planted in code where these run short. */
#ifndef SWTRACE_TRACER_BREAKPOINTS_H
#define SWTRACE_TRACER_BREAKPOINTS_H

#include <glib.h>

#include "swtrace/tracer/arch.h"

struct space;
struct thread;

struct breakpoint_state {
	struct hardware_breakpoints hardware;
	uint64_t lifted; /* The software breakpoint that the thread is stepping over, or 0. */
};

enum breakpoint_use {
	BREAKPOINT_ENTRY,
	BREAKPOINT_SEQUENCE,
};

/* False, leaving none set, when the machine cannot watch that many addresses. */
bool breakpoints_set_hardware(struct thread *thread, const uint64_t *addresses, unsigned int count);
GHashTable *breakpoints_new(void);
void breakpoint_set(struct space *space, uint64_t address, enum breakpoint_use use, bool wanted);
bool breakpoint_is_planted(const struct space *space, uint64_t address);
/* Whether the tracer has, or has had, one there. */
bool breakpoint_exists(const struct space *space, uint64_t address);
/* After a software trap: if the breakpoint is the tracer's, moves the thread back to it. */
bool breakpoint_claim(struct thread *thread);
/* Lets the thread step over the breakpoint at its pc; it is the only one to run meanwhile. */
void breakpoint_lift(struct thread *thread);
void breakpoint_lower(struct thread *thread);
void breakpoints_mask(const struct space *space, uint64_t address, uint8_t *bytes, size_t size);
void breakpoints_inherit(struct space *child, const struct space *parent);
void breakpoints_forget(struct space *space, uint64_t start, uint64_t end);
void breakpoints_remove_all(struct space *space);
/* For the rescue: through a stopped thread of the space, or of a child that has copied it. */
void breakpoints_erase(const struct space *space, pid_t tid);

#endif
