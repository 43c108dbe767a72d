/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The state behind callstack.h: a shadow stack for each thread, and the tree that they grow. */
#ifndef POST_CALLSTACK_SHADOW_H
#define POST_CALLSTACK_SHADOW_H

#include "post/callstack.h"
#include "post/callstack/segments.h"

#define FILTER_SLOTS 128

/* The branch whose effect is still open. */
struct pending {
	const struct nrm_site *site;
	uint64_t stack_slot;
	uint8_t transfer; /* enum transfer */
};

enum frame_kind {
	FRAME_CALLED,
	FRAME_INHERITED, /* Its call came before the trace or the last gap. */
	FRAME_LOCAL, /* A call within one function, as in an inline retpoline. */
	FRAME_SIGNAL,
};

struct frame {
	/* Its call; for a signal handler, what was open in the interrupted code. */
	struct pending origin;
	uint64_t return_address;
	uint64_t entered_at;
	uint32_t node, function, family;
	uint8_t kind; /* enum frame_kind */
	bool has_node; /* Else `node` is its caller's. */
};

/* A caller that the first pass saw a thread return to. */
struct found_caller {
	uint64_t window;
	uint32_t function, family;
};

struct thread {
	const struct nrm_task *task;
	struct frame *frames;
	uint32_t depth, capacity;
	uint64_t unstored_calls; /* Past the limit on frames. */
	uint32_t root, node;
	uint32_t family; /* Of the last segment; 0 forces the next arrival to be examined. */
	struct pending pending, user_pending;
	bool in_kernel;
	bool signalled;
	bool after_unwinding; /* With recursion, more frames may be gone than were popped. */
	uint64_t interrupted_address;
	uint64_t instructions;
	uint64_t window; /* Counts the starts of its stack. */
	GArray *found; /* Of struct found_caller, innermost first in each window. */
	uint32_t next_found;
	/* How many frames have a family or return address of each hash, to spare futile searches.
	 */
	uint32_t families[FILTER_SLOTS], return_addresses[FILTER_SLOTS];
};

struct callstack {
	struct replay *replay;
	struct callstack_hooks hooks;
	struct segmenter segmenter;
	GArray *nodes;
	GHashTable *children; /* From parent and function to node. */
	GArray *threads; /* Of struct thread *, by task. */
	GHashTable *thread_of_tid;
	GHashTable *forked; /* From a new process to a GArray of its parent's frames. */
	bool finding_callers;
	bool hit_depth_limit, hit_node_limit;
	uint64_t position;
};

static inline struct nrm_call_node *node_at(const struct callstack *stacks, uint32_t id)
{
	return &g_array_index(stacks->nodes, struct nrm_call_node, id);
}

static inline uint32_t add_node(struct callstack *stacks, const struct nrm_call_node *node)
{
	g_array_append_vals(stacks->nodes, node, 1);
	return stacks->nodes->len - 1;
}

/* Settles the thread's pending branch, now that control has come to this segment. */
void shadow_arrive(struct callstack *stacks, struct thread *thread, struct segment *segment);
void shadow_pop_to(struct callstack *stacks, struct thread *thread, uint32_t depth);

#endif
