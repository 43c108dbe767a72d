/* SPDX-License-Identifier: MIT */
/* Which system calls the runtime makes on its own, and which concern the tracer. */
#ifndef SWTRACE_ENGINES_FAST_CALL_CLASSES_H
#define SWTRACE_ENGINES_FAST_CALL_CLASSES_H

#include "swtrace/engines/fast/translator.h"

/* What about a process changes the classes. */
enum call_condition {
	CALLS_CRAMPED = 1 << 0, /* Its address space is limited: a mapping may need a second try. */
	CALLS_BY_ADDRESS = 1 << 1, /* Its seccomp filter looks at where a call is made. */
};

void call_classes_fill(struct header *header, unsigned int conditions);
/* Whether the thread must make the call at the program's own address, between two stops. */
bool call_needs_stop(const struct system_call *call, unsigned int conditions);
/* Whether the tracer follows the effects of a call that the runtime makes. */
bool call_is_followed(const struct system_call *call);

#endif
