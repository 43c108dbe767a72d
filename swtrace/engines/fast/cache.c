/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/cache.h"

#include <string.h>
#include <sys/mman.h>

struct holder {
	struct copy *copy;
	uint64_t base;
	unsigned int users;
};

struct cache *cache_new(uint32_t bytes)
{
	struct cache *cache = g_rc_box_new0(struct cache);

	cache->bytes = bytes;
	cache->chunks = g_ptr_array_new();
	g_ptr_array_add(cache->chunks, NULL); /* The runtime's place. */
	cache->units = g_hash_table_new(g_bytes_hash, g_bytes_equal);
	cache->by_token = g_hash_table_new(NULL, NULL);
	cache->plan = plan_new();
	return cache;
}

struct cache *cache_ref(struct cache *cache)
{
	return g_rc_box_acquire(cache);
}

static void cache_clear(void *data)
{
	struct cache *cache = data;

	g_ptr_array_unref(cache->chunks);
	g_hash_table_unref(cache->units);
	g_hash_table_unref(cache->by_token);
	plan_free(cache->plan);
}

void cache_unref(struct cache *cache)
{
	g_rc_box_release_full(cache, cache_clear);
}

struct chunk *cache_chunk_at(const struct cache *cache, uint64_t offset)
{
	uint64_t place = offset / CHUNK_BYTES;

	return place < cache->chunks->len ? cache->chunks->pdata[place] : NULL;
}

struct copy *copy_new(struct cache *cache, uint8_t *local, uint64_t origin)
{
	struct copy *copy = g_rc_box_new(struct copy);
	size_t size;
	const uint8_t *runtime = translator_runtime(&size);

	*copy = (struct copy){ cache_ref(cache), local, origin };
	memcpy(local, runtime, size);
	return copy;
}

struct copy *copy_ref(struct copy *copy)
{
	return g_rc_box_acquire(copy);
}

static void copy_clear(void *data)
{
	struct copy *copy = data;

	munmap(copy->local, copy->cache->bytes);
	cache_unref(copy->cache);
}

void copy_unref(struct copy *copy)
{
	g_rc_box_release_full(copy, copy_clear);
}

void chunks_init(struct chunks *chunks)
{
	chunks->list = g_ptr_array_new();
	chunks->holders = g_array_new(FALSE, FALSE, sizeof(struct holder));
}

void chunks_clear(struct chunks *chunks, struct cache *cache)
{
	for (unsigned int i = 0; i < chunks->list->len; i++) {
		struct chunk *chunk = chunks->list->pdata[i];

		cache->chunks->pdata[chunk->start / CHUNK_BYTES] = NULL;
		cache->chunk_count--;
		g_array_unref(chunk->relocations);
		g_ptr_array_unref(chunk->fragments);
		g_ptr_array_unref(chunk->stubs);
		g_free(chunk);
	}
	g_ptr_array_unref(chunks->list);
	g_array_unref(chunks->holders);
}

struct chunk *chunks_grow(struct chunks *chunks, struct cache *cache, struct unit *unit)
{
	unsigned int place = 1;
	struct chunk *chunk;

	while (place < cache->chunks->len && cache->chunks->pdata[place])
		place++;
	if (place == cache->bytes / CHUNK_BYTES)
		return NULL;
	if (place == cache->chunks->len)
		g_ptr_array_add(cache->chunks, NULL);
	chunk = cache->chunks->pdata[place] = g_new(struct chunk, 1);
	cache->chunk_count++;
	chunk->unit = unit;
	chunk->start = chunk->end = place * CHUNK_BYTES;
	chunk->relocations = g_array_new(FALSE, FALSE, sizeof(struct relocation));
	chunk->fragments = g_ptr_array_new();
	chunk->stubs = g_ptr_array_new();
	g_ptr_array_add(chunks->list, chunk);
	return chunk;
}

/* Copies a chunk from `start` on, where its relocations from the `first` on lie. */
static void write_out(const struct holder *holder, const struct chunk *chunk, uint32_t start,
		      unsigned int first)
{
	const struct copy *copy = holder->copy;

	memcpy(copy->local + start, chunk->bytes + (start - chunk->start), chunk->end - start);
	if (first < chunk->relocations->len)
		translator_relocate(copy->local + chunk->start,
				    &g_array_index(chunk->relocations, struct relocation, first),
				    chunk->relocations->len - first, holder->base, copy->origin);
}

static struct holder *find_holder(const struct chunks *chunks, const struct copy *copy)
{
	for (unsigned int i = 0; i < chunks->holders->len; i++)
		if (g_array_index(chunks->holders, struct holder, i).copy == copy)
			return &g_array_index(chunks->holders, struct holder, i);
	return NULL;
}

bool chunks_hold(struct chunks *chunks, struct copy *copy, uint64_t base)
{
	struct holder *holder = find_holder(chunks, copy), first = { copy, base, 1 };

	if (holder) {
		holder->users += holder->base == base;
		return holder->base == base;
	}
	g_array_append_val(chunks->holders, first);
	for (unsigned int i = 0; i < chunks->list->len; i++) {
		const struct chunk *chunk = chunks->list->pdata[i];

		/* One call is cheaper than a fault for each page. */
		madvise(copy->local + chunk->start, chunk->end - chunk->start, MADV_POPULATE_WRITE);
		write_out(&first, chunk, chunk->start, 0);
	}
	return true;
}

void chunks_release(struct chunks *chunks, const struct copy *copy)
{
	struct holder *holder = find_holder(chunks, copy);

	if (!--holder->users)
		g_array_remove_index_fast(chunks->holders,
					  holder - (struct holder *)chunks->holders->data);
}

void chunks_add(struct chunks *chunks, const struct code *code, uint64_t base)
{
	struct chunk *chunk = chunks->list->pdata[chunks->list->len - 1];
	unsigned int first = chunk->relocations->len;

	memset(chunk->bytes + (chunk->end - chunk->start), 0, code->start - chunk->end);
	memcpy(chunk->bytes + (code->start - chunk->start), code->bytes, code->size);
	translator_relocate(chunk->bytes, code->relocations, code->relocation_count, -base,
			    -code->origin);
	g_array_append_vals(chunk->relocations, code->relocations, code->relocation_count);
	chunk->end = code->start + code->size;
	for (unsigned int i = 0; i < chunks->holders->len; i++)
		write_out(&g_array_index(chunks->holders, struct holder, i), chunk, code->start,
			  first);
}

void chunks_patch(const struct chunks *chunks, const struct cache *cache, struct patch patch)
{
	translator_apply(cache_chunk_at(cache, patch.site)->bytes + patch.site % CHUNK_BYTES,
			 patch.word);
	for (unsigned int i = 0; i < chunks->holders->len; i++)
		translator_apply(g_array_index(chunks->holders, struct holder, i).copy->local +
					 patch.site,
				 patch.word);
}
