/* SPDX-License-Identifier: MIT */
/* Answers what threads in the cache ask for. Most requests need no stop. */
#ifndef SWTRACE_ENGINES_FAST_REQUESTS_H
#define SWTRACE_ENGINES_FAST_REQUESTS_H

#include "swtrace/engines/fast/fast.h"

/* Answers all that are known to wait. Returns for how many nanoseconds none will be missed. */
uint64_t requests_serve(struct fast *fast);

#endif
