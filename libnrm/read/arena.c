// SPDX-License-Identifier: MIT
#include "libnrm/read/arena.h"

#include <stdlib.h>
#include <string.h>

#define SLAB_BYTES (256U << 10)
#define LEAST_LIMIT (1ULL << 30)
/* Real definitions grow some 15 times when they are read. */
#define LIMIT_PER_FILE_BYTE 64

struct nrm_slab {
	struct nrm_slab *older;
	size_t used;
	size_t size;
	uint64_t words[];
};

void nrm_arena_init(struct nrm_arena *arena, uint64_t file_bytes)
{
	uint64_t limit = file_bytes * LIMIT_PER_FILE_BYTE;

	*arena = (struct nrm_arena){ .limit = limit > LEAST_LIMIT ? limit : LEAST_LIMIT };
}

void nrm_arena_free(struct nrm_arena *arena)
{
	while (arena->slab) {
		struct nrm_slab *slab = arena->slab;

		arena->slab = slab->older;
		free(slab);
	}
}

bool nrm_arena_charge(struct nrm_arena *arena, size_t size)
{
	if (arena->failed)
		return false;
	arena->charged += size;
	if (arena->charged > arena->limit)
		arena->failed = true;
	return !arena->failed;
}

void *nrm_arena_keep(struct nrm_arena *arena, const void *data, size_t size)
{
	size_t padded = (size + 7) & ~(size_t)7;
	struct nrm_slab *slab = arena->slab;

	if (!slab || slab->size - slab->used < padded) {
		size_t room = padded > SLAB_BYTES ? padded : SLAB_BYTES;

		slab = nrm_arena_charge(arena, room) ? malloc(sizeof(*slab) + room) : NULL;
		if (!slab) {
			arena->failed = true;
			return NULL;
		}
		*slab = (struct nrm_slab){ .older = arena->slab, .size = room };
		arena->slab = slab;
	}
	void *copy = (uint8_t *)slab->words + slab->used;

	slab->used += padded;
	return data ? memcpy(copy, data, size) : copy;
}

struct nrm_error *nrm_arena_error(const struct nrm_arena *arena, const char *path)
{
	if (!arena->failed || arena->charged <= arena->limit)
		return nrm_error_no_memory();
	return nrm_error_new(
		"%s defines more than %llu MiB of code and names, which is past the limit; record less at a time",
		path, (unsigned long long)arena->limit >> 20);
}
