/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * The call stacks of an instruction trace, as a tree of calling contexts for each thread.
 *
 * A tail call replaces its caller, as it does on the real stack, and so does the target of a PLT
 * stub. Retpolines, return thunks and a function's cold parts get no node. Signal handlers and
 * kernel code hang below what they interrupted. After a gap of unknown code the stack starts anew.
 */
#ifndef POST_CALLSTACK_H
#define POST_CALLSTACK_H

#include "post/code/replay.h"

/* Past either limit, calls count as part of their caller, and a notice says so. */
#define CALLSTACK_MAX_DEPTH 1024
#define CALLSTACK_MAX_NODES 2000000

/* Ids count from 1, and a parent has a lower id than its children. */
struct nrm_call_node {
	uint32_t parent; /* 0 for the root of a thread. */
	uint32_t function; /* 0 for the root of a thread, which runs nothing itself. */
	uint32_t task;
	uint32_t depth; /* 0 for the root. */
	uint64_t instructions; /* Its own, so far. */
	uint64_t calls; /* How often it was entered. */
};

struct nrm_call_edge {
	const struct nrm_task *task;
	uint32_t node; /* The one that is entered or left. */
	/* The call in its parent that led to it, or NULL; the same on leaving. */
	const struct nrm_site *site;
	uint64_t task_position; /* Selected instructions of this thread so far. */
	uint64_t entered_at; /* task_position on entering. */
};

/* Instructions of one block that ran in one node. */
struct call_span {
	const struct nrm_task *task;
	uint32_t node;
	const struct nrm_code *block;
	uint32_t first;
	uint32_t count;
	uint64_t position; /* Of its first instruction. */
};

/* Each may be NULL. Every enter is matched by a leave, at the latest in callstack_finish(). */
struct callstack_hooks {
	void (*enter)(void *context, const struct nrm_call_edge *edge);
	void (*leave)(void *context, const struct nrm_call_edge *edge);
	void (*span)(void *context, const struct call_span *span);
	void *context;
};

struct callstack;

struct callstack *callstack_new(struct replay *replay, const struct callstack_hooks *hooks);
void callstack_free(struct callstack *stacks); /* Accepts NULL. */

/*
 * Optional, before the first event. Reads the selection once to learn which callers a trace that
 * starts in mid-stack returns to, so that they are on the stack from the start, then rewinds.
 * Without it, such a caller becomes a new outermost function when it is returned to.
 */
NRM_MUST_CHECK struct nrm_error *callstack_find_callers(struct callstack *stacks);
/* Whether the event is a gap of unknown code, after which the thread's stack starts anew. */
bool callstack_restarts_at(const struct nrm_event *event);
/* Takes every event, of any kind, in order. */
void callstack_feed(struct callstack *stacks, const struct nrm_event *event);
void callstack_finish(struct callstack *stacks);

/* NULL past the last id. The pointer is valid until the tree next grows. */
const struct nrm_call_node *callstack_node(const struct callstack *stacks, uint32_t id);

#endif
