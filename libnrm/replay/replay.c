// SPDX-License-Identifier: MIT
#include "libnrm/replay/replay.h"

#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

static void link_tasks(struct nrm_replay *replay)
{
	struct nrm_intern last_of_tid = { 0 };
	const struct nrm_task *task;

	replay->task_before = NEW(uint32_t, replay->info->tasks + 1);
	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++) {
		if (!task->instructions)
			continue;

		uint32_t *last = INTERN(&last_of_tid, task->tid);

		replay->task_before[id] = *last;
		*last = id;
	}
	nrm_intern_free(&last_of_tid);
}

struct nrm_replay *nrm_replay_new(struct nrm_trace *trace, const struct nrm_replay_hooks *hooks)
{
	struct nrm_replay *replay = NEW(struct nrm_replay, 1);

	replay->trace = trace;
	replay->info = nrm_trace_info(trace);
	if (hooks)
		memcpy(&replay->hooks, hooks, MIN(hooks->size, sizeof(*hooks)));
	replay->codes = NEW(const struct code *_Atomic, replay->info->blocks + 1);
	replay->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	replay->arena.limit = UINT64_MAX; /* The trace's own limit bounds it. */
	link_tasks(replay);
	return replay;
}

void nrm_replay_free(struct nrm_replay *replay)
{
	if (!replay)
		return;
	nrm_catalog_free(&replay->strings);
	nrm_catalog_free(&replay->functions);
	nrm_catalog_free(&replay->inlined);
	nrm_catalog_free(&replay->sites);
	nrm_catalog_free(&replay->parts);
	nrm_catalog_free(&replay->nodes);
	nrm_intern_free(&replay->function_of_symbol);
	nrm_intern_free(&replay->families);
	nrm_arena_free(&replay->arena);
	free((void *)replay->codes);
	free(replay->site_slots);
	free(replay->task_before);
	free(replay);
}

const char *nrm_replay_keep(struct nrm_replay *replay, const char *text)
{
	NRM_LOCKED(&replay->lock);
	const size_t size = strlen(text) + 1;
	uint32_t *id = nrm_must(nrm_intern(&replay->strings.ids, text, size));

	if (!*id) {
		char *kept = replay_store(replay, text, size);

		for (char *at = kept; *at; at++)
			if ((unsigned char)*at < ' ' || *at == '\177')
				*at = '?';
		*id = nrm_catalog_add(&replay->strings, kept);
	}
	return nrm_catalog_item(&replay->strings, *id);
}

void nrm_replay_note_damage(struct nrm_replay *replay, const char *damage)
{
	NRM_LOCKED(&replay->lock);

	if (damage && !replay->damage)
		replay->damage = nrm_replay_keep(replay, damage);
}

const char *nrm_replay_damage(struct nrm_replay *replay)
{
	NRM_LOCKED(&replay->lock);

	return replay->damage ?: nrm_trace_damage(replay->trace);
}

const struct nrm_call_node *nrm_replay_node(struct nrm_replay *replay, uint32_t id)
{
	static const struct nrm_call_node root;
	NRM_LOCKED(&replay->lock);

	return id ? nrm_catalog_item(&replay->nodes, id) : &root;
}

static void notice_once(const struct nrm_replay *replay, bool *noticed, const char *text)
{
	if (!*noticed && replay->hooks.notice)
		replay->hooks.notice(replay->hooks.context, text);
	*noticed = true;
}

uint32_t nrm_replay_child(struct nrm_replay *replay, uint32_t parent,
			  const struct nrm_function *function)
{
	NRM_LOCKED(&replay->lock);
	const struct nrm_call_node *caller = nrm_replay_node(replay, parent);
	const uint32_t key[] = { parent, function->id };

	if (caller->depth == NRM_MAX_CALL_DEPTH) {
		notice_once(
			replay, &replay->too_deep,
			"stacks deeper than " TEXT(NRM_MAX_CALL_DEPTH) " lack their inner callers");
		return nrm_replay_child(replay, caller->parent, function);
	}
	if (parent && nrm_catalog_count(&replay->nodes) >= NRM_MAX_CALL_NODES &&
	    !nrm_intern_find(&replay->nodes.ids, key, sizeof(key))) {
		notice_once(replay, &replay->too_many_nodes,
			    "stacks past the first " TEXT(
				    NRM_MAX_CALL_NODES) " lack their callers; select less");
		return nrm_replay_child(replay, 0, function);
	}

	const struct nrm_call_node node = { parent, caller->depth + 1, function };
	uint32_t *id = INTERN(&replay->nodes.ids, key);

	if (!*id)
		*id = nrm_catalog_add(&replay->nodes, replay_store(replay, &node, sizeof(node)));
	return *id;
}
