/* SPDX-License-Identifier: MIT */
/* What the inspector's files share: decoded chunks, processes, and what is known of each block. */
#ifndef LIBNRM_INSPECT_INSPECTOR_H
#define LIBNRM_INSPECT_INSPECTOR_H

#include <nrm_inspect.h>

#include "libnrm/isa/x86_64.h"
#include "libnrm/read/decoder.h"
#include "libnrm/read/trace.h"
#include "libnrm/replay/memory.h"

/* A chunk's events, whose positions count the instructions of their task. */
struct loaded {
	struct nrm_decoded decoded;
	struct nrm_bytes events;
	size_t bytes;
};

struct page {
	const struct nrm_chunk *chunk;
	const struct nrm_task *task;
	uint64_t start; /* The task's instructions before it. */
	uint64_t next_time; /* Of the task's next chunk. */
	struct loaded *loaded;
	uint64_t last_used;
	/* Once it has been searched: a bit for each hash of a word that it stores or loads. */
	uint64_t *stored_words, *loaded_words;
	bool has_doubts; /* Gaps or unplaced writes; known with `stored_words`. */
};

struct access_site {
	const struct nrm_operand *operand;
	uint16_t insn;
	uint8_t number; /* Among the instruction's operands. */
};

struct block_facts {
	struct access_site *sites; /* The stores, then the loads. */
	uint32_t store_count, site_count;
	struct x86_meaning *meanings;
	uint32_t search; /* The search for which `has_breakpoint` holds, at this shift. */
	uint64_t shift;
	bool has_breakpoint;
};

struct nrm_inspector {
	const struct nrm_trace *trace;
	const struct nrm_info *info;
	struct nrm_decoder *decoder;
	struct nrm_damage damage;
	struct page *pages; /* One for each events chunk, by task. */
	struct nrm_bytes resident; /* Pointers to those that are loaded. */
	size_t resident_bytes, filter_bytes;
	uint64_t clock;
	struct nrm_decoded spare;
	uint32_t *processes; /* By task id: the first task of its process. */
	struct block_facts *blocks;
	uint32_t searches;
};

static inline struct page *nrm_pages_of(const struct nrm_inspector *inspector,
					const struct nrm_task *task, size_t *count)
{
	return inspector->pages +
	       (nrm_trace_chunks(inspector->trace, task->id, count) - inspector->trace->by_task);
}

static inline const struct nrm_event *nrm_events_of(const struct loaded *loaded, size_t *count)
{
	*count = NRM_ITEM_COUNT(loaded->events, struct nrm_event);
	return NRM_ITEMS(loaded->events, struct nrm_event);
}

/* The result is valid until the next load. */
const struct loaded *nrm_page_load(struct nrm_inspector *inspector, struct page *page);
/* The same for the next chunk of the decoder's plan. */
const struct loaded *nrm_page_take(struct nrm_inspector *inspector, struct page *page);
const struct x86_meaning *nrm_meaning_of(struct nrm_inspector *inspector,
					 const struct nrm_block *block,
					 const struct nrm_insn *insn);

/* Each returns whether to go on, and must load nothing. */
struct walker {
	bool (*insn)(void *context, uint64_t index, const struct nrm_inspected *insn);
	bool (*event)(void *context, const struct nrm_event *event);
	void *context;
};

/* Instructions from `first` up to `end`, and the events before, between and after them. */
void nrm_inspect_walk(struct nrm_inspector *inspector, const struct nrm_task *task, uint64_t first,
		      uint64_t end, const struct walker *walker);

/* Whether code of the task is missing, which may have changed its registers and any memory. */
static inline bool nrm_event_hides_code(const struct nrm_event *event)
{
	return event->kind == NRM_EVENT_GAP && event->gap.reason != NRM_GAP_DATA_ADDRESS &&
	       event->gap.reason != NRM_GAP_KERNEL_ENTRY &&
	       event->gap.reason != NRM_GAP_PREEMPTED && event->gap.reason != NRM_GAP_UNSTEPPABLE &&
	       event->gap.reason != NRM_GAP_KILLED;
}

/* sweep.c */

struct touch {
	struct nrm_touch is;
	uint64_t order; /* Among those of one task and index. */
	const uint8_t *data; /* NULL when unknown. It repeats every `period` bytes. */
	uint64_t period;
	uint64_t copied_from; /* For `rep movs`, or 0. */
};

struct sweep {
	struct nrm_moment moment;
	struct nrm_search search;
	bool wants_doubts, wants_data;
	bool into_parents;
	/* Gets the touches on the wanted side of the moment, in no order. */
	void (*visit)(void *context, const struct touch *touch);
	/* True once it has its answer, with the time past which nothing can change that. */
	bool (*horizon)(void *context, uint64_t *ret);
	void *context;
};

/* Returns whether it saw all since the program started, unless the horizon ended it. */
bool nrm_sweep(struct nrm_inspector *inspector, const struct sweep *sweep);

static inline bool nrm_touch_is_later(const struct touch *a, const struct touch *b)
{
	if (a->is.after.task == b->is.after.task)
		return a->is.after.index != b->is.after.index
			       ? a->is.after.index > b->is.after.index
			       : a->order > b->order;
	return a->is.after.time != b->is.after.time ? a->is.after.time > b->is.after.time
						    : a->is.after.task->id > b->is.after.task->id;
}

#endif
