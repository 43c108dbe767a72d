/* SPDX-License-Identifier: MIT */
/* The state of the fast engine: for all processes, for an address space, and for a thread. */
#ifndef SWTRACE_ENGINES_FAST_FAST_H
#define SWTRACE_ENGINES_FAST_FAST_H

#include "swtrace/engines/fast/arena.h"
#include "swtrace/engines/fast/bell.h"
#include "swtrace/engines/fast/clock.h"
#include "swtrace/engines/fast/hot.h"
#include "swtrace/engines/fast/listener.h"
#include "swtrace/engines/fast/tampering.h"

struct fast {
	struct tracer *tracer;
	struct clock *clock;
	unsigned int processors;
	GPtrArray *caches; /* Those that new processes use, one of each size. */
	struct tampering *tampering;
	GQueue residences;
	struct rung_bells rung;
	struct listener listener;
	GQueue visits;
	GQueue waiting; /* Stopped threads that cannot enter yet. */
	GList *mute; /* The residences whose threads cannot ring. */
	uint64_t next_collection;

	/* See grants.h. */
	unsigned int flavour; /* FLAVOUR_RECORD or FLAVOUR_COUNT */
	unsigned int grants;
	uint64_t promised;
};

/* What the engine keeps in one address space. */
struct residence {
	struct fast *fast;
	struct space *space;
	struct view *view; /* With the copy of the code; a forked child has it before an arena. */
	struct arena *arena;
	struct bell *bell;
	int memory_watch; /* See tampering.h. */
	GList in_all;
	GQueue visits;
	struct hot_pace hot;
	unsigned int conditions; /* enum call_condition */
	unsigned int filled_buffers;
	unsigned int evicted; /* Visits that have been told to end, and have not yet. */
	bool abandoned; /* The memory is gone from the process. It is freed after the last visit. */
	bool refused; /* It cannot have a cache. */
	bool cleared; /* No cache of an earlier collector is left in it. */
	const struct thread
		*kept_for; /* No memory is mapped until that thread has made its call. */
};

/* One stay of a thread in the cache. */
struct visit {
	struct thread *thread;
	struct residence *residence; /* NULL between visits. */
	GList in_all;
	GList in_residence;
	struct portion *seat;
	struct slots *slots;
	uint64_t segment; /* The program's; see layout.h. */
	bool evicted;

	/* Its grant. */
	bool granted; /* It may make progress without asking. */
	unsigned int flavour;
	struct portion *buffer; /* When it records. */
	uint64_t base;
	uint32_t room;
	uint32_t collected; /* The progress that the recording has been given. */
	uint64_t since; /* When the progress after that began, or 0. */

	/* These last from one visit to the next. */
	bool checked; /* Nothing about the thread has changed since it was last found fit. */
	bool waiting;
	bool in_leftover; /* See leftovers.h. */
	uint64_t stepped; /* The instruction that was left to be stepped last. */
	uint64_t looked_up; /* Where a lookup has just failed. */
};

static inline struct fast *fast_of(const struct tracer *tracer)
{
	return tracer->accelerator_state;
}

#endif
