/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_RECORDING_OPTIONS_H
#define SWTRACE_RECORDING_OPTIONS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct sampling_options; /* swtrace/engines/sampler/options.h */

#define DEFAULT_TICK_DIVISOR 50

enum buffer_mode {
	BUFFER_CONTINUOUS, /* Stream to the file; a full ring makes the target wait. */
	BUFFER_STOP, /* Stop when the trace holds buffer_bytes. */
	BUFFER_WRAP, /* Keep the newest buffer_bytes. */
};

/* The virtual machine of an engine that has one. */
struct vm_options {
	const char *kernel;
	const char *append; /* To the kernel's command line. */
	const char *disk;
	const GPtrArray *shares; /* Of const char *: folders that the guest may write. */
	uint64_t cpus;
	uint64_t memory_bytes;
	bool whole_system;
	bool start_off;
};

/* What to record. Zero is the default of every field but `arch`. */
struct trace_options {
	uint32_t arch; /* enum nrm_arch_id of the target */
	const char *function; /* A name on each line */
	const char *kernel_function;
	const char *sysroot;
	uint64_t skip;
	uint64_t count;
	uint64_t every;
	const GArray *intervals; /* Of struct interval; instead of the last three. */
	uint64_t last;
	bool no_data;
	bool registers;
	bool values; /* It comes with `registers`. */
	bool user_only;
	bool with_kernel; /* Only an engine that records kernel code will do. */
	bool interrupts;
	uint32_t tick_divisor; /* With `interrupts`: trace one timer tick in this many. */
	enum buffer_mode buffer_mode;
	uint64_t buffer_bytes;
	struct vm_options vm;
	const struct sampling_options *sampling; /* Samples rather than instructions. */
};

#endif
