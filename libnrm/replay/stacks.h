/* SPDX-License-Identifier: MIT */
/*
 * The call stacks of all threads at one position. shadow.c follows a thread's branches, switches.c
 * its moves between stacks, and stacks.c the other events.
 */
#ifndef LIBNRM_REPLAY_STACKS_H
#define LIBNRM_REPLAY_STACKS_H

#include "libnrm/replay/code.h"

#define FILTER_SLOTS 128
#define NO_FRAME UINT32_MAX

/* The branch whose effect is still open. */
struct pending {
	const struct segment *segment; /* The one that it ends; NULL at the start of a stack. */
	uint64_t shift;
	uint64_t slot; /* 0 when unknown. */
	uint8_t transfer; /* enum transfer */
};

enum frame_kind {
	FRAME_CALLED,
	FRAME_INHERITED, /* Its call is not in the trace. */
	FRAME_LOCAL, /* A call within one function, as in an inline retpoline. */
	FRAME_SIGNAL,
};

struct frame {
	/* Its call; for a signal handler, what was open in the interrupted code. */
	struct pending origin;
	uint64_t return_address;
	uint64_t from; /* As in an edge. */
	const struct nrm_inlined *inlined; /* What holds the call, in the caller. */
	const struct nrm_function *function;
	uint64_t entered_at;
	uint32_t node, family;
	uint8_t kind; /* enum frame_kind */
	uint8_t switching; /* Of a signal handler: as its thread had it. */
	bool has_node; /* Else `node` is its caller's. */
	bool headless;
};

/* A function that is known to wait for a call that the trace lacks. */
struct caller {
	const struct nrm_function *function;
	const struct nrm_inlined *inlined;
	uint64_t from, return_address, slot;
	uint32_t family;
};

/* What tells one stack from the others. */
struct lineage {
	/* Of one whose outer end is unknown: 1 plus the position at which it was first seen. */
	uint64_t window;
	uint32_t found; /* How many unknown callers it has returned to. */
	bool disposable; /* A scheduler's: once left, it is never resumed. */
	uint64_t context; /* The slot through which it was last resumed, if not one on itself. */
	uint64_t jump_buffer; /* The slot that its last setjmp() wrote. */
};

/* A stack that no thread runs. Its frames' `entered_at` hold their instructions so far. */
struct saved_stack {
	struct lineage lineage;
	int32_t owner; /* The process of a parked stack, or the thread that will inherit it. */
	uint32_t next; /* A further parked one that waits at the same address, from 1. */
	uint32_t depth;
	struct frame frames[];
};

/* How many frames have a family or a return address of each hash, to spare futile searches. */
struct filters {
	uint32_t families[FILTER_SLOTS], return_addresses[FILTER_SLOTS];
};

struct thread {
	const struct nrm_task *task;
	struct frame *frames;
	struct filters *filters;
	uint32_t depth, capacity;
	uint64_t unstored_calls; /* Past the limit on frames. */
	struct lineage lineage;
	struct nrm_bytes outer; /* Of struct caller, for the stack that starts next. */
	uint32_t node;
	uint32_t family; /* Of the last segment; 0 forces the next arrival to be examined. */
	struct pending pending, user_pending;
	uint64_t *loaded_from; /* During a switch: by register, the slot that it was loaded from. */
	struct pending long_jump; /* The last segment with SEGMENT_MAY_LONG_JUMP. */
	uint8_t switching; /* The traits of the segments since the last call, return or far jump. */
	bool in_kernel;
	bool after_unwinding; /* With recursion, more frames may be gone than were popped. */
	bool signalled, back_from_signal;
	bool ended;
	uint64_t interrupted_address;
	uint64_t instructions;
};

/* The callers that stacks returned to without having been seen to come from them. */
struct found_callers {
	struct nrm_intern ids; /* By window and by count, innermost first. */
	struct nrm_bytes callers;
};

struct known_node {
	const void *callee; /* A function or an inlined call. */
	uint32_t parent, node;
};

#define KNOWN_NODE_BITS 16

struct stacks {
	struct nrm_replay *replay;
	struct found_callers *found;
	/* NULL while scouting, which adds to `found`, and makes neither nodes nor edges. */
	struct known_node *known_nodes;
	struct nrm_intern thread_of_task;
	struct nrm_bytes threads; /* Of struct thread *. */
	struct nrm_bytes forked; /* Of struct saved_stack *, as is the next, which has holes. */
	struct nrm_bytes parked;
	struct nrm_bytes holes; /* Their indexes. */
	struct nrm_intern parked_by_key;
	uint64_t position;
	struct nrm_bytes edges;
	uint32_t span; /* The index of the batch's next one. */
};

/* stacks.c */

struct thread *nrm_stacks_thread(struct stacks *stacks, const struct nrm_task *task);
/* Whether an event that is no run can change a stack. nrm_stacks_feed() takes those that can. */
bool nrm_stacks_heed(const struct nrm_event *event);
void nrm_stacks_feed(struct stacks *stacks, const struct nrm_event *event);
/* Starts a thread's stack, which is empty, with what is known of its callers. */
void nrm_stacks_start(struct stacks *stacks, struct thread *thread, const struct segment *segment);
/* Counts instructions from here on, and every call under way as headless. */
void nrm_stacks_begin_selection(struct stacks *stacks);
void nrm_stacks_copy(const struct stacks *stacks, struct stacks *ret);
/* Makes a scout's stacks ready for a walk: gives them nodes, and enters their calls. */
void nrm_stacks_enter_all(struct stacks *stacks, struct known_node *known_nodes);
void nrm_stacks_leave_all(struct stacks *stacks);
void nrm_stacks_clear(struct stacks *stacks);

/* shadow.c */

/* Settles the thread's pending branch, now that control has come to this segment. */
void nrm_shadow_arrive(struct stacks *stacks, struct thread *thread, const struct segment *segment,
		       uint64_t address);
void nrm_shadow_return_from_signal(struct stacks *stacks, struct thread *thread);
/* `flags` are those of the edges. */
void nrm_shadow_push(struct stacks *stacks, struct thread *thread, const struct frame *frame,
		     uint32_t flags);
void nrm_shadow_pop_to(struct stacks *stacks, struct thread *thread, uint32_t depth,
		       uint32_t flags);
/*
 * Starts an empty stack with the callers found for its lineage, then those of thread->outer, and
 * then `first`, which the last of them called.
 */
void nrm_shadow_begin(struct stacks *stacks, struct thread *thread, struct frame first,
		      uint32_t flags);
/* The same for a stack that is first seen at this segment. */
void nrm_shadow_begin_at(struct stacks *stacks, struct thread *thread,
			 const struct segment *segment);
struct caller nrm_shadow_caller(struct nrm_replay *replay, uint32_t mapping, uint64_t address,
				bool kernel);
uint32_t nrm_shadow_learn_node(struct stacks *stacks, uint32_t parent,
			       const struct nrm_function *function,
			       const struct nrm_inlined *inlined);

/* switches.c */

/* Takes in the pending segment, which may be part of a switch. */
void nrm_stack_follow_switch(struct stacks *stacks, struct thread *thread);
/* A copy of the thread's outermost frames. The caller frees it. */
struct saved_stack *nrm_stack_save(const struct thread *thread, uint32_t depth);
/* Consumes the stack, and puts it in place of the thread's, which is empty. */
void nrm_stack_resume(struct stacks *stacks, struct thread *thread, struct saved_stack *saved);
/* Leaves the thread's stack empty, and keeps what it held for whichever thread resumes it. */
void nrm_stack_park(struct stacks *stacks, struct thread *thread);
/* Takes the parked stack that the thread's pending branch resumes, if there is one. */
struct saved_stack *nrm_stack_unpark(struct stacks *stacks, const struct thread *thread,
				     const struct segment *segment, uint64_t address);

static inline struct known_node *known_node(const struct stacks *stacks, uint32_t parent,
					    const void *callee)
{
	return &stacks->known_nodes[((uintptr_t)callee + ((uint64_t)parent << 24)) *
					    0x9e3779b97f4a7c15 >>
				    (64 - KNOWN_NODE_BITS)];
}

/* The node of an inlined call, which may be NULL, within that of its function. */
static inline uint32_t inlined_node(struct stacks *stacks, uint32_t parent,
				    const struct nrm_inlined *inlined)
{
	if (LIKELY(!inlined))
		return parent;

	const struct known_node *known = known_node(stacks, parent, inlined);

	return known->callee == inlined && known->parent == parent
		       ? known->node
		       : nrm_shadow_learn_node(stacks, parent, NULL, inlined);
}

static inline struct pending pending_of(const struct segment *segment, uint64_t shift,
					const uint64_t *values)
{
	const uint64_t slot = segment->slot_value == NRM_NO_VALUE
				      ? 0
				      : values[segment->slot_value] + segment->slot_displacement;

	return (struct pending){ segment, shift, slot, segment->exit };
}

/* A thunk is part of the branch that entered it. */
static inline bool passes_thunk(struct thread *thread, const struct pending *next)
{
	if (!thread->depth || thread->in_kernel != FAMILY_IS_KERNEL(next->segment->family))
		return false;
	thread->family = 0;
	if (next->transfer != TRANSFER_CALL && next->transfer != TRANSFER_NEAR &&
	    thread->pending.transfer != TRANSFER_CALL)
		thread->pending = (struct pending){
			.segment = next->segment,
			.shift = next->shift,
			.transfer = next->transfer == TRANSFER_RETURN ? TRANSFER_THUNK_RETURN
								      : next->transfer,
		};
	return true;
}

/* Runs a segment. stacks->position and thread->instructions are those at its start. */
static inline void stacks_step(struct stacks *stacks, struct thread *thread,
			       const struct pending next)
{
	const struct segment *segment = next.segment;

	if (UNLIKELY(segment->traits & SEGMENT_THUNK) && passes_thunk(thread, &next))
		return;
	if (segment->family != thread->family || thread->pending.transfer >= TRANSFER_CALL)
		nrm_shadow_arrive(stacks, thread, segment, segment->address + next.shift);
	thread->pending = next;
	if (UNLIKELY(segment->traits | thread->switching))
		nrm_stack_follow_switch(stacks, thread);
}

#endif
