/* SPDX-License-Identifier: MIT */
/* Keeps the deadline of a wait that is interrupted. */
#ifndef SWTRACE_TRACER_TIMEOUTS_H
#define SWTRACE_TRACER_TIMEOUTS_H

#include "swtrace/tracer/stub.h"

/* Whether calls of this number take a timeout that the kernel would start afresh. */
bool timeouts_start_afresh(int64_t number);
/* The nanoseconds that are left of a timeout which runs from the call's start. */
uint64_t timeouts_left(struct cut_call *call, uint64_t timeout);
/* The same as a struct timespec among the plan's data; returns its address. */
uint64_t timeouts_add_left(struct stub_plan *plan, struct cut_call *call, uint64_t timeout);
/* For a call with a timeout among its arguments: plans the rest of the wait, if there is any. */
void timeouts_plan(struct stub_plan *plan, struct cut_call *call);

#endif
