// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/allocations.h"

#include <string.h>

#include "post/analyses/pointer_trail.h"
#include "post/io/numbers.h"

/* A call across the edge of a shard is followed by the next one, if it is no longer than this. */
#define WARM_UP 20000
/* Instructions after an allocator's return in which the caller may show the pointer. */
#define PATIENCE 200

enum role {
	ROLE_KNOWN = 1 << 0,
	ROLE_ALLOCATES = 1 << 1,
	ROLE_FREES = 1 << 2,
	ROLE_STORES_RESULT = 1 << 3,
};

struct allocations {
	struct replay *replay;
	GArray *log; /* struct allocation, in order */
	uint64_t read; /* Up to this position. */
	guint applied;
	GTree *live;
};

/* The outermost call of an allocator in one thread. */
struct call {
	unsigned int role; /* 0 outside any. */
	int depth;
	bool after_return;
	unsigned int patience; /* Not 0 once it has returned. */
	struct allocation block;
	struct pointer_trail trail;
};

struct shard {
	struct nrm_replay *replay;
	GArray *roles; /* By node. */
	GHashTable *calls; /* By task. */
	GArray *effects; /* By site. */
	GArray *log;
	bool warming;
};

static unsigned int role_of_name(const char *name)
{
	static const struct {
		const char *name;
		unsigned int role;
	} names[] = {
		{ "malloc", ROLE_ALLOCATES },
		{ "calloc", ROLE_ALLOCATES },
		{ "aligned_alloc", ROLE_ALLOCATES },
		{ "memalign", ROLE_ALLOCATES },
		{ "valloc", ROLE_ALLOCATES },
		{ "posix_memalign", ROLE_ALLOCATES | ROLE_STORES_RESULT },
		{ "realloc", ROLE_ALLOCATES | ROLE_FREES },
		{ "free", ROLE_FREES },
		{ "cfree", ROLE_FREES },
	};

	/* operator new, operator new[], and the two forms of operator delete. */
	if (g_str_has_prefix(name, "_Znwm") || g_str_has_prefix(name, "_Znam"))
		return strstr(name, "Pv") ? 0 : ROLE_ALLOCATES;
	if (g_str_has_prefix(name, "_ZdlPv") || g_str_has_prefix(name, "_ZdaPv"))
		return ROLE_FREES;
	name += strspn(name, "_");
	if (g_str_has_prefix(name, "libc_"))
		name += strlen("libc_");
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (!strcmp(name, names[i].name))
			return names[i].role;
	return 0;
}

static unsigned int role_of(struct shard *shard, uint32_t node)
{
	uint8_t *role = TABLE_AT(shard->roles, uint8_t, node);

	if (!*role) {
		const struct nrm_function *function =
			nrm_replay_node(shard->replay, node)->function;

		*role = ROLE_KNOWN |
			(function && !(function->flags & (NRM_FUNCTION_PLT | NRM_FUNCTION_KERNEL))
				 ? role_of_name(function->linkage_name)
				 : 0);
	}
	return *role & ~ROLE_KNOWN;
}

static void *shard_new(void *context)
{
	struct shard *shard = g_new0(struct shard, 1);

	shard->replay = ((struct allocations *)context)->replay->core;
	shard->roles = TABLE_NEW(uint8_t);
	shard->calls = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	shard->effects = TABLE_NEW(struct pointer_effect);
	shard->log = TABLE_NEW(struct allocation);
	return shard;
}

/* A block counts from the start of the call, in which calloc and realloc fill it. */
static void conclude(struct shard *shard, struct call *call)
{
	struct allocation freed = { .position = call->block.position, .pid = call->block.pid };

	if (!shard->warming && (call->role & ROLE_FREES) &&
	    pointer_value(call->trail.argument, &freed.address))
		g_array_append_val(shard->log, freed);
	if (!shard->warming && call->patience && (call->role & ROLE_ALLOCATES) &&
	    pointer_value(call->trail.result, &call->block.address))
		g_array_append_val(shard->log, call->block);
	call->role = call->patience = 0;
}

static bool has_result(const struct call *call)
{
	uint64_t address;

	return !(call->role & ROLE_ALLOCATES) || pointer_value(call->trail.result, &address);
}

static void take_edge(struct shard *shard, struct call *call, const struct nrm_call_edge *edge)
{
	const bool leaves = edge->flags & NRM_EDGE_LEAVE;

	if (call->role && !call->patience) {
		call->depth += leaves ? -1 : 1;
		if (edge->flags & NRM_EDGE_UNDER_WAY) {
			call->role = 0;
		} else if (call->depth <= 0 && call->after_return) {
			pointer_trail_return(&call->trail, call->role & ROLE_STORES_RESULT);
			call->patience = PATIENCE;
			if (has_result(call))
				conclude(shard, call);
		}
	} else if (!leaves && !(edge->flags & NRM_EDGE_UNDER_WAY) && role_of(shard, edge->node)) {
		conclude(shard, call);
		call->role = role_of(shard, edge->node);
		call->depth = 1;
		call->after_return = false;
		call->block = (struct allocation){ .position = edge->position,
						   .pid = edge->task->pid,
						   .node = edge->node,
						   .site = edge->site };
		pointer_trail_start(&call->trail);
	}
}

static void follow(struct shard *shard, struct call *call, const struct nrm_executed_block *block,
		   const struct nrm_span *span)
{
	if (block->code->raw->flags & NRM_BLOCK_KERNEL)
		return;
	for (uint32_t i = span->first; i < span->first + span->count && call->role; i++) {
		const struct nrm_site *site = block->code->sites[i];

		pointer_trail_step(&call->trail,
				   TABLE_AT(shard->effects, struct pointer_effect, site->id), block,
				   i);
		call->after_return = site->facts.flow == NRM_FLOW_RETURN;
		if (call->patience && (call->patience == 1 || has_result(call)))
			conclude(shard, call);
		else if (call->patience)
			call->patience--;
	}
}

static void take_batch(void *state, const struct nrm_batch *batch)
{
	struct shard *shard = state;
	struct call *call;
	size_t span = 0;

	if (!batch->event)
		return;
	shard->warming = batch->warming;
	call = g_hash_table_lookup(shard->calls, batch->event->task);
	if (!call) {
		call = g_new0(struct call, 1);
		g_hash_table_insert(shard->calls, (void *)batch->event->task, call);
	}
	for (size_t i = 0; i <= batch->edge_count; i++) {
		const size_t end = i < batch->edge_count ? batch->edges[i].span : batch->span_count;

		for (; call->role && span < end; span++)
			follow(shard, call, &batch->blocks[batch->spans[span].block],
			       &batch->spans[span]);
		span = end;
		if (i < batch->edge_count && batch->edges[i].task == batch->event->task)
			take_edge(shard, call, &batch->edges[i]);
	}
}

static void merge(void *context, void *state)
{
	struct allocations *allocations = context;
	g_autofree struct shard *shard = state;

	g_array_append_vals(allocations->log, shard->log->data, shard->log->len);
	g_array_unref(shard->roles);
	g_hash_table_unref(shard->calls);
	g_array_unref(shard->effects);
	g_array_unref(shard->log);
}

static int compare_places(const void *left, const void *right)
{
	const struct allocation *a = left, *b = right;

	return order_of((uint32_t)a->pid, (uint32_t)b->pid) ?: order_of(a->address, b->address);
}

struct allocations *allocations_new(struct replay *replay)
{
	struct allocations *allocations = g_new0(struct allocations, 1);

	allocations->replay = replay;
	allocations->log = TABLE_NEW(struct allocation);
	allocations->live = g_tree_new(compare_places);
	return allocations;
}

void allocations_free(struct allocations *allocations)
{
	if (!allocations)
		return;
	g_array_unref(allocations->log);
	g_tree_unref(allocations->live);
	g_free(allocations);
}

struct nrm_error *allocations_read(struct allocations *allocations, uint64_t position)
{
	const struct nrm_analysis analysis = { .context = allocations,
					       .flags = NRM_ANALYSIS_STACKS,
					       .warm_up = WARM_UP,
					       .shard_new = shard_new,
					       .batch = take_batch,
					       .merge = merge };
	const struct replay *replay = allocations->replay;

	g_tree_remove_all(allocations->live);
	allocations->applied = 0;
	if (position < allocations->read || replay->info->arch != NRM_ARCH_X86_64)
		return NULL;
	allocations->read = position + WARM_UP;
	g_array_set_size(allocations->log, 0);
	return nrm_replay_pass(
		replay->core,
		&(struct nrm_selection){ .tid = replay->settings.tid, .count = allocations->read },
		&analysis, 1, 0);
}

const struct allocation *allocations_below(struct allocations *allocations,
					   const struct nrm_task *task, uint64_t position,
					   uint64_t address)
{
	const struct allocation key = { .address = address, .pid = task->pid }, *found;
	GTreeNode *node;

	for (; allocations->applied < allocations->log->len; allocations->applied++) {
		struct allocation *change =
			&g_array_index(allocations->log, struct allocation, allocations->applied);

		if (change->position > position)
			break;
		if (change->node)
			g_tree_replace(allocations->live, change, NULL);
		else
			g_tree_remove(allocations->live, change);
	}
	node = g_tree_upper_bound(allocations->live, &key);
	node = node ? g_tree_node_previous(node) : g_tree_node_last(allocations->live);
	found = node ? g_tree_node_key(node) : NULL;
	return found && found->pid == task->pid ? found : NULL;
}
