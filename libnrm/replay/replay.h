/* SPDX-License-Identifier: MIT */
/* What all walks of a replay share. It only grows, and under the lock. */
#ifndef LIBNRM_REPLAY_REPLAY_H
#define LIBNRM_REPLAY_REPLAY_H

#include <nrm_replay.h>

#include "libnrm/read/arena.h"
#include "libnrm/replay/memory.h"
#include "libnrm/threads.h"

struct nrm_replay {
	struct nrm_trace *trace;
	const struct nrm_info *info;
	struct nrm_replay_hooks hooks;
	uint32_t *task_before; /* By task: the last one with its tid that ran, as before an exec. */
	const struct code *_Atomic *codes; /* By block. Read without the lock. */

	pthread_mutex_t lock; /* Recursive, so that a hook may call the replay. */
	struct nrm_arena arena;
	struct nrm_catalog strings, functions, inlined, sites, parts, nodes;
	struct nrm_intern function_of_symbol, families;
	uint32_t *site_slots; /* A hash table of their ids. */
	size_t site_slot_count;
	uint32_t span_count;
	bool too_deep, too_many_nodes; /* Each has had its notice. */
	const char *damage;
};

/* A copy of `data`, or with NULL just the room. The caller holds the lock. */
static inline void *replay_store(struct nrm_replay *replay, const void *data, size_t size)
{
	return nrm_must(nrm_arena_keep(&replay->arena, data, size));
}

/* Equal texts give one pointer. Control characters are replaced. */
const char *nrm_replay_keep(struct nrm_replay *replay, const char *text);
/* The node for a call from `parent`. Past a limit it has another parent. */
uint32_t nrm_replay_child(struct nrm_replay *replay, uint32_t parent,
			  const struct nrm_function *function);
/* Accepts NULL. */
void nrm_replay_note_damage(struct nrm_replay *replay, const char *damage);

#endif
