/* SPDX-License-Identifier: MIT */
/* Finishes a read, write or other call on a descriptor that has been interrupted. */
#ifndef SWTRACE_TRACER_TRANSFERS_H
#define SWTRACE_TRACER_TRANSFERS_H

#include "swtrace/tracer/stub.h"

bool transfers_include(int64_t number);
/* Whether the call waits under a timeout of its socket or terminal. */
bool transfers_is_timed(pid_t tid, const struct system_call *made);
/* Plans the rest of the call, unless it has ended as it would untraced or can simply restart. */
void transfers_plan(struct stub_plan *plan, struct cut_call *call);

#endif
