/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Latency and throughput of each instruction, from LLVM's scheduling models. */
#ifndef POST_PROFILE_TIMINGS_H
#define POST_PROFILE_TIMINGS_H

#include "post/profile/annotation.h"

struct timing {
	double latency; /* Cycles. */
	double reciprocal_throughput;
};

struct timings {
	char *cpu;
	struct timing each[]; /* One for each instruction of the annotation. */
};

/* NULL, after a notice, when llvm-mca is missing or cannot model the code. `cpu` may be NULL. */
struct timings *timings_of(const struct annotation *annotation, const char *cpu);
void timings_free(struct timings *timings); /* Accepts NULL. */

#endif
