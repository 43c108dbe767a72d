/* SPDX-License-Identifier: MIT */
/*
 * Holds samples on their way to the trace. Under a size limit it holds them to the end, and thins
 * the whole run alike; a stream could only thin what is still to come.
 */
#ifndef SWTRACE_ENGINES_SAMPLER_STORE_H
#define SWTRACE_ENGINES_SAMPLER_STORE_H

#include "swtrace/engines/sampler/frames.h"
#include "swtrace/recording/recording.h"

#define SAMPLE_STATES (NRM_SAMPLE_IDLE + 1)
#define STACK_ENDS (NRM_STACK_MISSING + 1)

struct store;
struct store_task;

struct sample {
	uint64_t time; /* The end of the stretch that the weight covers. */
	uint64_t weight;
	struct stack stack;
	enum nrm_sample_state state;
	uint32_t cpu;
};

struct store_totals {
	uint64_t weight[STACK_ENDS]; /* Of all that was offered, by how its stack ended. */
	uint64_t offered;
	uint64_t kept;
	uint64_t quantum; /* The least weight after thinning, or 0. */
	bool too_large; /* No thinning could keep the limit. */
};

/* Borrows `frames`. A `max_size` of 0 is no limit. */
struct store *store_new(struct recording *recording, GHashTable *frames, uint64_t max_size);
/* Every task must have ended. Writes what is held and frees the store. */
struct store_totals store_finish(struct store *store);
/* Writes what need not be held. Without `wait`, not while the kernel's names are being read. */
void store_flush(struct store *store, bool wait);
/* Begins to read the kernel's names, which takes a while. */
void store_expect_kernel(struct store *store);

struct store_task *store_task_new(pid_t pid, pid_t tid);
void store_task_name(struct store_task *task, const char *process_name, const char *thread_name);
/* NRM_TASK_EXIT, _EXEC and _DETACH end the task. */
void store_change(struct store *store, struct store_task *task, uint64_t time,
		  enum nrm_task_change what, uint64_t value);
/* Takes its own reference to the frame. */
void store_sample(struct store *store, struct store_task *task, const struct sample *sample);
void store_lost(struct store *store, struct store_task *task, uint64_t time, uint64_t count);

#endif
