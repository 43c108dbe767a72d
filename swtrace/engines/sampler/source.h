/* SPDX-License-Identifier: MIT */
/* Where samples come from. One call is made at a time, but not always from the same thread. */
#ifndef SWTRACE_ENGINES_SAMPLER_SOURCE_H
#define SWTRACE_ENGINES_SAMPLER_SOURCE_H

#include "swtrace/recording/engine.h"
#include "swtrace/engines/sampler/options.h"
#include "swtrace/engines/sampler/record.h"

/* Each source's state starts with this, which create() fills in. */
struct source {
	int poll_fd; /* Readable when read() is urgent. */
	const char *event;
	bool timer; /* Weights are nanoseconds. */
	bool kernel;
	bool switch_states; /* A RECORD_SWITCH_STATE comes before each RECORD_SWITCH_OUT. */
	uint64_t stack_size;
	uint64_t largest_stack_size;
	uint64_t buffer_size;
	const char *unseen_time; /* Where CPU time without samples was spent, and the remedy; or
				    NULL. */
};

struct source_ops {
	const char *name;
	/* `options` has no zero left that stands for a default rate. */
	struct nrm_error *(*create)(struct recording *recording,
				    const struct sampling_options *options, struct source **ret);
	/* Also samples the threads and children that the process starts from now on. */
	struct nrm_error *(*attach)(struct source *source, pid_t pid, enum attach_mode mode);
	/* Ends all sampling. Returns the targets' CPU time since attach(), or 0 when unknown. */
	uint64_t (*detach)(struct source *source);
	/* Appends the records that have arrived; those of one CPU are in order. */
	void (*read)(struct source *source, GPtrArray *records);
	void (*destroy)(struct source *source);
};

#endif
