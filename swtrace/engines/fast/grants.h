/* SPDX-License-Identifier: MIT */
/*
 * A grant is the progress that a thread may make without asking: a buffer to fill, or, while
 * instructions are skipped, its share of those that are left. Together the shares cannot pass the
 * end of the skip. So that windows are exact, all threads change between counting and recording
 * together.
 */
#ifndef SWTRACE_ENGINES_FAST_GRANTS_H
#define SWTRACE_ENGINES_FAST_GRANTS_H

#include "swtrace/engines/fast/fast.h"

/* Makes fast->flavour the right one for a further grant. False while others have the wrong one. */
bool grants_choose_flavour(struct fast *fast);

static inline bool grant_ends_counting(const struct visit *visit, const struct fast *fast)
{
	return visit->flavour == FLAVOUR_COUNT && fast->flavour == FLAVOUR_RECORD;
}

/* Gives a visit with no grant one of that flavour. False when no buffer is free. */
bool grant_begin(struct visit *visit);
/* Passes on what the thread has done up to this progress. */
void grant_collect(struct visit *visit, uint64_t progress);
/* The same, for a thread that makes no more. */
void grant_end(struct visit *visit, uint64_t progress);

#endif
