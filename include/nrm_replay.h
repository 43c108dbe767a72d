/* SPDX-License-Identifier: MIT */
/*
 * The replay: what a trace's events mean. It knows the code that ran, where each branch went, the
 * call stacks and the mapped regions, and it runs analyses on all cores. man 3 nrm_replay.
 *
 * Code is described once, at the addresses where the trace defines it. A process may run it
 * elsewhere: each executed block comes with the `shift` to add to those addresses.
 *
 * Any number of threads may use one replay; a walk, a set of regions and a history belong to one
 * at a time. Structures may grow at their end, except those that come in arrays, and live as long
 * as the replay unless a comment says otherwise. The replay aborts when memory runs out.
 */
#ifndef NRM_REPLAY_H
#define NRM_REPLAY_H

#include <nrm.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Opening. */

#define NRM_MAX_INLINE_DEPTH 32

/* Each may be NULL. They are called from any thread, but never from two at once. */
struct nrm_replay_hooks {
	size_t size; /* Of this structure. */
	void *context;
	/* A line on something that the results lack. */
	void (*notice)(void *context, const char *text);
	/* The readable form of a name, from malloc(); or NULL to keep the name. */
	char *(*demangle)(void *context, const char *linkage_name, bool with_parameters);
	/* Whether it knows better than `recorded`, which may be NULL, what is at an address. */
	bool (*symbol)(void *context, const struct nrm_mapping *mapping, uint64_t address,
		       const struct nrm_symbol *recorded, struct nrm_symbol *ret);
	/* Names the calls inlined at a module's own address, outermost first. Returns how many. */
	unsigned int (*inlined)(void *context, const struct nrm_module *module, uint64_t address,
				const char *ret[NRM_MAX_INLINE_DEPTH]);
};

struct nrm_replay;

/* The trace must outlive the replay. `hooks` may be NULL, and is copied. */
NRM_API struct nrm_replay *nrm_replay_new(struct nrm_trace *trace,
					  const struct nrm_replay_hooks *hooks);
NRM_API void nrm_replay_free(struct nrm_replay *replay); /* Accepts NULL. */

/* Code. Ids count from 1 without holes; on several cores their order differs from run to run. */

enum nrm_function_flag {
	NRM_FUNCTION_UNNAMED = 1 << 0, /* All the code of a module that no symbol covers. */
	NRM_FUNCTION_KERNEL = 1 << 1,
	NRM_FUNCTION_PLT = 1 << 2,
	NRM_FUNCTION_THUNK = 1 << 3, /* A retpoline or a return thunk. */
	NRM_FUNCTION_COLD = 1 << 4, /* A part that the compiler split off, such as main.cold. */
	NRM_FUNCTION_INLINED = 1 << 5, /* All the inlined copies of a function in one module. */
};

/* One function has one id in all processes. */
struct nrm_function {
	uint32_t id;
	uint32_t flags; /* enum nrm_function_flag */
	const struct nrm_module *module; /* NULL for code outside any. */
	const char *module_path; /* Or "NoModule". Equal strings of a replay are one pointer. */
	const char *module_name; /* The last part of the path. */
	const char *linkage_name; /* As in the symbol table, or "NoSymbols". */
	const char *name; /* Demangled. No name holds a control character. */
	const char *bare_name; /* Without parameters and return type. */
	uint64_t start; /* In the module's own addresses; 0 when unnamed or inlined. */
	uint64_t size;
};

/* An inlined call, and the inlined call that holds it, if any. Equal ones are one pointer. */
struct nrm_inlined {
	const struct nrm_inlined *outer;
	const struct nrm_function *function;
};

/* A static instruction: one for each mapping, address and bytes, whatever blocks it is in. */
struct nrm_site {
	uint32_t id;
	uint32_t mapping;
	uint64_t address;
	uint64_t module_address; /* Less the mapping's bias. */
	const struct nrm_function *function; /* Never an inlined one. */
	const struct nrm_inlined *inlined; /* The innermost call that holds it, or NULL. */
	const uint8_t *bytes;
	struct nrm_facts facts; /* facts.length is right even for an unknown encoding. */
};

/* A block with the site of each instruction. The edge of a selection makes one of a part. */
struct nrm_code {
	const struct nrm_block *raw; /* raw->id tells codes apart, and is good for no look-up. */
	uint32_t insn_count;
	uint32_t value_count;
	const struct nrm_site *const *sites;
};

/* Each returns NULL for an id that has not been given out. */
NRM_API const struct nrm_site *nrm_replay_site(struct nrm_replay *replay, uint32_t id);
NRM_API const struct nrm_function *nrm_replay_function(struct nrm_replay *replay, uint32_t id);
/* These take a run-time address, and its mapping or 0. The first never returns NULL. */
NRM_API const struct nrm_function *nrm_replay_function_at(struct nrm_replay *replay,
							  uint32_t mapping, uint64_t address);
NRM_API const struct nrm_inlined *nrm_replay_inlined_at(struct nrm_replay *replay, uint32_t mapping,
							uint64_t address);

/* An address inside the frame's instruction: a return address lies just past its call. */
static inline uint64_t nrm_frame_code_address(const struct nrm_frame *frame)
{
	return frame->address - !!(frame->flags & NRM_FRAME_RETURN);
}

/* Flow. */

#define NRM_NO_ADDRESS UINT64_MAX

struct nrm_executed_block {
	const struct nrm_code *code;
	const uint64_t *values;
	uint64_t shift;
	/*
	 * The run-time address that its last instruction led to, though a signal, an interrupt or
	 * another thread may have come first. NRM_NO_ADDRESS when the trace does not show it.
	 */
	uint64_t successor;
	uint32_t mapping; /* The one that it ran in. */
};

/* Where an instruction led, in the addresses of the sites; or NRM_NO_ADDRESS. */
static inline uint64_t nrm_executed_successor(const struct nrm_executed_block *block,
					      uint32_t index)
{
	if (index + 1 < block->code->insn_count)
		return block->code->raw->insns[index + 1].address;
	return block->successor - (block->successor == NRM_NO_ADDRESS ? 0 : block->shift);
}

static inline unsigned int nrm_executed_accesses(const struct nrm_executed_block *block,
						 uint32_t index,
						 struct nrm_access ret[NRM_MAX_INSN_ACCESSES])
{
	const struct nrm_block *raw = block->code->raw;

	if (!raw->insns[index].operand_count)
		return 0;
	return nrm_insn_accesses_at(raw, &raw->insns[index], block->values, block->shift, ret);
}

/* A copy of a site, with the mapping and the addresses at which it ran. It keeps its id. */
static inline struct nrm_site nrm_executed_site(const struct nrm_executed_block *block,
						uint32_t index)
{
	struct nrm_site site = *block->code->sites[index];

	site.mapping = block->mapping;
	site.address += block->shift;
	site.facts.target += site.facts.flags & NRM_FACT_TARGET ? block->shift : 0;
	return site;
}

static inline uint64_t nrm_site_end(const struct nrm_site *site)
{
	return site->address + site->facts.length;
}

static inline bool nrm_site_is_branch(const struct nrm_site *site)
{
	return site->facts.flow >= NRM_FLOW_CONDITIONAL && site->facts.flow <= NRM_FLOW_RETURN;
}

static inline bool nrm_site_is_conditional(const struct nrm_site *site)
{
	return site->facts.flow == NRM_FLOW_CONDITIONAL ||
	       (nrm_site_is_branch(site) && site->facts.flags & NRM_FACT_CONDITIONAL);
}

/* True too of POWER's conditional traps, which are no branches. */
static inline bool nrm_site_may_fall_through(const struct nrm_site *site)
{
	return site->facts.flow <= NRM_FLOW_CONDITIONAL || site->facts.flags & NRM_FACT_CONDITIONAL;
}

/* `next` is from nrm_executed_successor(). An outcome that is not known counts as not taken. */
static inline bool nrm_branch_is_taken(const struct nrm_site *site, uint64_t next)
{
	if (!nrm_site_is_conditional(site))
		return nrm_site_is_branch(site);

	const bool fits = site->facts.flags & NRM_FACT_TARGET ? next == site->facts.target
							      : next != NRM_NO_ADDRESS;

	return fits & (next != nrm_site_end(site));
}

/* POWER's conditional calls and returns are plain conditional branches unless they are taken. */
static inline enum nrm_flow nrm_branch_kind(const struct nrm_site *site, bool taken)
{
	return taken ? site->facts.flow : NRM_FLOW_CONDITIONAL;
}

/* Whether instructions of the thread are missing here. */
static inline bool nrm_event_breaks_flow(const struct nrm_event *event)
{
	return event->kind == NRM_EVENT_GAP && event->gap.reason != NRM_GAP_DATA_ADDRESS &&
	       event->gap.reason != NRM_GAP_LOST_SAMPLES;
}

static inline bool nrm_event_is_transition(const struct nrm_event *event,
					   enum nrm_transition_kind what)
{
	return event->kind == NRM_EVENT_TRANSITION && event->transition.what == what;
}

/*
 * Stacks. Each of the program's stacks has a call stack: those of threads, coroutines and
 * goroutines. A tail call replaces its caller, and so does the target of a PLT stub. Retpolines,
 * return thunks and cold parts are no calls. Signal handlers and kernel code hang below what they
 * interrupted. Callers from before the recording come from its outer frames, and from the returns.
 */

/*
 * Past either limit a node still has the function that runs, but lacks callers: the inner ones of
 * a deep stack, and all once there are too many nodes. A notice says so.
 */
#define NRM_MAX_CALL_DEPTH 1024
#define NRM_MAX_CALL_NODES 2000000

/* A call stack is a node of one tree, which all threads and shards share. Id 0 is the root. */
struct nrm_call_node {
	uint32_t parent; /* It has a lower id. */
	uint32_t depth; /* 0 for the root. */
	const struct nrm_function *function; /* NULL for the root. */
};

/* NULL for an id that has not been given out. It takes a lock, so remember what it says. */
NRM_API const struct nrm_call_node *nrm_replay_node(struct nrm_replay *replay, uint32_t id);

/* Instructions of one executed block that ran in one node. */
struct nrm_span {
	uint32_t id; /* The same whenever these instructions of this code run. */
	uint32_t node;
	uint32_t block; /* Its index in the batch. */
	uint16_t first;
	uint16_t count;
};

enum nrm_edge_flag {
	NRM_EDGE_LEAVE = 1 << 0,
	/*
	 * The call does not begin, or end, at this edge. The edge is that of a shard, a selection
	 * or a gap, or the thread switches stacks.
	 */
	NRM_EDGE_UNDER_WAY = 1 << 1,
	NRM_EDGE_HEADLESS = 1 << 2, /* The call began before the selection, or unrecorded. */
};

/* A thread enters or leaves a call that is not inlined. Within a shard, each entry has its exit. */
struct nrm_call_edge {
	const struct nrm_task *task;
	const struct nrm_site *site; /* What its caller ran last, or NULL; the same on leaving. */
	uint64_t from; /* That place in the caller's module, also without a site; or 0. */
	uint64_t position;
	uint64_t task_position; /* Selected instructions of the task so far. */
	uint64_t instructions; /* Of the call so far, with its callees. */
	uint32_t node;
	uint32_t span; /* It comes before this span of the batch. */
	uint32_t flags; /* enum nrm_edge_flag */
};

/* Walking: the selected events in order, on the caller's thread. */

/* One event, or some blocks of a run. All of it is borrowed until the next batch. */
struct nrm_batch {
	const struct nrm_event *event; /* NULL in a last batch that only leaves the open calls. */
	uint64_t position; /* Of the first block. */
	uint64_t instructions;
	const struct nrm_executed_block *blocks;
	size_t block_count;
	/* With stacks. The spans cover the blocks, in order. */
	const struct nrm_span *spans;
	size_t span_count;
	const struct nrm_call_edge *edges;
	size_t edge_count;
	bool warming; /* It lies before the shard: see nrm_analysis.warm_up. */
};

struct nrm_walk;

NRM_API struct nrm_walk *nrm_walk_new(struct nrm_replay *replay);
NRM_API void nrm_walk_free(struct nrm_walk *walk); /* Accepts NULL. */
/*
 * Starts, or starts again. NULL selects everything. `with_stacks` first reads the selected tasks
 * from the trace's start to the selection's end, on all cores.
 */
NRM_API NRM_MUST_CHECK struct nrm_error *
nrm_walk_select(struct nrm_walk *walk, const struct nrm_selection *selection, bool with_stacks);
/* *ret is NULL at the end. */
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_walk_next(struct nrm_walk *walk,
						       const struct nrm_batch **ret);
/* The stack of a task's latest instruction, also one before the selection; 0 when it has none. */
NRM_API uint32_t nrm_walk_stack(struct nrm_walk *walk, const struct nrm_task *task);
/* As nrm_trace_damage(), with what any walk or pass has met. */
NRM_API const char *nrm_replay_damage(struct nrm_replay *replay);

/*
 * A pass cuts the selection into consecutive shards, and reads them on all cores. How it cuts
 * depends on the trace and the analyses, never on the machine.
 */

enum nrm_analysis_flag {
	NRM_ANALYSIS_STACKS = 1 << 0,
	NRM_ANALYSIS_UNSHARDED = 1 << 1, /* It gets one shard, with the whole selection. */
};

struct nrm_analysis {
	void *context;
	uint32_t flags; /* enum nrm_analysis_flag */
	/* Before a shard's own batches, it gets about this many earlier ones' instructions. */
	uint64_t warm_up;
	/* These two run on many threads at once. A shard's batches come in the true order. */
	void *(*shard_new)(void *context);
	void (*batch)(void *shard, const struct nrm_batch *batch);
	/* Takes the shards in order, one at a time, and frees each; also after a failure. */
	void (*merge)(void *context, void *shard);
};

/* `shard_size` is the least number of instructions in a shard, or 0 for the usual one. */
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_replay_pass(struct nrm_replay *replay,
							 const struct nrm_selection *selection,
							 const struct nrm_analysis *analyses,
							 size_t count, uint64_t shard_size);

/* Regions: what a process has mapped, to say where a data address lies. */

enum nrm_region_kind {
	NRM_REGION_ANONYMOUS = 0,
	NRM_REGION_NAMED = 1, /* A file, [heap], [vvar] and the like. */
	NRM_REGION_STACK = 2, /* That of the first thread. The others are anonymous. */
};

struct nrm_region {
	uint64_t start;
	uint64_t end;
	uint64_t origin; /* What offsets count from: a module's load address, else the start. */
	/* An anonymous region has none, unless it follows a module's data, as .bss does. */
	const char *name;
	uint32_t kind; /* enum nrm_region_kind */
	uint32_t serial; /* From 1, in the order of mapping. The pieces of a region keep it. */
	bool writable;
};

struct nrm_regions;

NRM_API struct nrm_regions *nrm_regions_new(struct nrm_replay *replay);
NRM_API void nrm_regions_free(struct nrm_regions *regions); /* Accepts NULL. */
/* Takes an event of any kind. */
NRM_API void nrm_regions_apply(struct nrm_regions *regions, const struct nrm_event *event);
/* The region that holds an address, or NULL. It is valid until the next change. */
NRM_API const struct nrm_region *nrm_regions_find(struct nrm_regions *regions, uint64_t address);
/* The same for the first region that ends after an address. */
NRM_API const struct nrm_region *nrm_regions_next(struct nrm_regions *regions, uint64_t address);

/* The changes of all threads, for a reader that follows one thread or starts in the middle. */
struct nrm_region_history;

NRM_API struct nrm_region_history *nrm_region_history_new(struct nrm_replay *replay);
NRM_API void nrm_region_history_free(struct nrm_region_history *history); /* Accepts NULL. */
/* Takes every event of the trace, in order. */
NRM_API void nrm_region_history_feed(struct nrm_region_history *history,
				     const struct nrm_event *event);
/* Instead: reads as much of the trace as the selection depends on. */
NRM_API NRM_MUST_CHECK struct nrm_error *
nrm_region_history_read(struct nrm_region_history *history, const struct nrm_selection *selection);
/* What a task's process had mapped at a time, until the next call. Going forward is cheap. */
NRM_API struct nrm_regions *nrm_region_history_at(struct nrm_region_history *history,
						  const struct nrm_task *task, uint64_t time);

#ifdef __cplusplus
}
#endif

#endif
