/* SPDX-License-Identifier: MIT */
/*
 * Code is first translated in short pieces, which is cheap. The records then show which pieces are
 * hot and where they lead, and those are translated again along the way that they mostly take.
 */
#ifndef SWTRACE_ENGINES_FAST_HOT_H
#define SWTRACE_ENGINES_FAST_HOT_H

#include "swtrace/engines/fast/view.h"

/* Samples grow rarer while they find nothing new. */
struct hot_pace {
	uint64_t bytes; /* All that the process has recorded. */
	size_t unsampled_bytes;
	unsigned int pause;
};

void hot_learn(struct view *view, struct hot_pace *pace, const uint8_t *records, size_t size);

#endif
