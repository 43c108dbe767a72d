/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_ENGINES_SAMPLER_OPTIONS_H
#define SWTRACE_ENGINES_SAMPLER_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#define SAMPLING_DEFAULT_RATE 1000
#define SAMPLING_MAX_RATE 100000

/* How to sample. Zero is the default of every field. */
struct sampling_options {
	uint64_t rate; /* Samples a second of CPU time. */
	const char *event; /* NULL is the timer. */
	uint64_t period; /* Events between two samples, instead of a rate. */
	bool thread_time;
	bool whole_system;
	uint64_t max_size; /* Bytes of the file. */
	uint64_t stack_size; /* Bytes of stack copied with each sample. */
	uint64_t buffer_size; /* Bytes of each ring. */
};

#endif
