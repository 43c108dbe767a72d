/* SPDX-License-Identifier: MIT */
/* Memory that is freed all at once, with a limit that a small, hostile file cannot pass. */
#ifndef LIBNRM_READ_ARENA_H
#define LIBNRM_READ_ARENA_H

#include "libnrm/error.h"

struct nrm_arena {
	struct nrm_slab *slab;
	uint64_t charged, limit;
	_Atomic bool failed; /* The limit was reached, or the memory ran out. */
};

void nrm_arena_init(struct nrm_arena *arena, uint64_t file_bytes);
void nrm_arena_free(struct nrm_arena *arena);
/* A copy (with no data, just the room), or NULL. */
void *nrm_arena_keep(struct nrm_arena *arena, const void *data, size_t size);
/* Counts memory that lies elsewhere against the limit. */
bool nrm_arena_charge(struct nrm_arena *arena, size_t size);
/* Says why it failed. */
struct nrm_error *nrm_arena_error(const struct nrm_arena *arena, const char *path);

#endif
