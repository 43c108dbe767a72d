// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/report/line_cache.h"

/* Long C++ names would otherwise make the cache the largest thing in memory. */
#define MAX_CACHED_BYTES (32 << 20)

struct moved_line {
	uint64_t address;
	uint32_t site;
	struct cached_line line;
};

static gboolean moved_equal(const void *left, const void *right)
{
	const struct moved_line *a = left, *b = right;

	return a->address == b->address && a->site == b->site;
}

void line_cache_init(struct line_cache *cache, line_format_fn *format, void *context)
{
	*cache = (struct line_cache){
		.format = format,
		.context = context,
		.lines = TABLE_NEW(struct cached_line),
		.moved = g_hash_table_new_full(g_int64_hash, moved_equal, g_free, NULL),
		.strings = g_string_chunk_new(65536),
	};
}

void line_cache_clear(struct line_cache *cache)
{
	g_array_unref(cache->lines);
	g_hash_table_unref(cache->moved);
	g_string_chunk_free(cache->strings);
}

const struct cached_line *line_cache_fill(struct line_cache *cache,
					  const struct nrm_executed_block *block, uint32_t index)
{
	const struct nrm_site site = nrm_executed_site(block, index);
	struct cached_line *cached = TABLE_AT(cache->lines, struct cached_line, site.id);
	struct moved_line key = { site.address - block->shift + cached->shift, site.id, *cached };

	if (cached->text && !g_hash_table_contains(cache->moved, &key)) {
		g_hash_table_add(cache->moved, g_memdup2(&key, sizeof(key)));
		cache->bytes += sizeof(key);
	}
	key.address = site.address;

	const struct moved_line *known = g_hash_table_lookup(cache->moved, &key);

	if (known) {
		*cached = known->line;
		return cached;
	}
	if (cache->bytes > MAX_CACHED_BYTES) {
		memset(cache->lines->data, 0, cache->lines->len * sizeof(struct cached_line));
		g_hash_table_remove_all(cache->moved);
		g_string_chunk_clear(cache->strings);
		cache->bytes = 0;
	}

	g_autoptr(GString) line = g_string_new("");

	cache->format(cache->context, &site, line);
	cache->bytes += line->len;
	*cached = (struct cached_line){ g_string_chunk_insert_len(cache->strings, line->str,
								  line->len),
					line->len, block->shift };
	return cached;
}
