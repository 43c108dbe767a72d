/* SPDX-License-Identifier: MIT */
/*
 * Keeps fewer, heavier samples. The stream of weight is cut into stretches of one quantum, and the
 * sample under a random point of each stretch stands for all of it. So totals stay right within a
 * quantum, each share is unbiased, and no rhythm of the program can fall in step with the choice.
 */
#ifndef SWTRACE_ENGINES_SAMPLER_THINNER_H
#define SWTRACE_ENGINES_SAMPLER_THINNER_H

#include <stdint.h>

/* Starts as zero, and starts afresh when the quantum changes. */
struct thinner {
	uint64_t quantum;
	uint64_t until_point;
	uint64_t after_point;
};

/* The weight to give this sample; 0 to leave it out. One of a quantum or more is kept as it is. */
uint64_t thinner_take(struct thinner *thinner, uint64_t weight, uint64_t quantum);

#endif
