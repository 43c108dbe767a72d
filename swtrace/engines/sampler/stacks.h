/* SPDX-License-Identifier: MIT */
/* Turns a record's registers, copy of the stack and kernel addresses into a call stack. */
#ifndef SWTRACE_ENGINES_SAMPLER_STACKS_H
#define SWTRACE_ENGINES_SAMPLER_STACKS_H

#include "swtrace/engines/sampler/frames.h"
#include "swtrace/engines/sampler/record.h"

struct found_stack {
	struct stack stack; /* The caller owns a reference to the frame. */
	bool left_copy; /* The stack went on outside the copy. */
	bool unmapped; /* The user address is in no known mapping. */
	uint64_t last_address; /* Of the outermost frame found. */
};

struct found_stack stack_of_record(struct images *images, GHashTable *frames,
				   const struct record *record);

#endif
