// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/report/line_cache.h"

/* Long C++ names would otherwise make the cache the largest thing in memory. */
#define MAX_CACHED_BYTES (32 << 20)

void line_cache_init(struct line_cache *cache, line_format_fn *format, void *context)
{
	*cache = (struct line_cache){
		.format = format,
		.context = context,
		.lines = TABLE_NEW(struct cached_line),
		.strings = g_string_chunk_new(65536),
	};
}

void line_cache_clear(struct line_cache *cache)
{
	g_array_unref(cache->lines);
	g_string_chunk_free(cache->strings);
}

const struct cached_line *line_cache_fill(struct line_cache *cache, const struct nrm_site *site)
{
	g_autoptr(GString) line = g_string_new("");

	if (cache->bytes > MAX_CACHED_BYTES) {
		memset(cache->lines->data, 0, cache->lines->len * sizeof(struct cached_line));
		g_string_chunk_clear(cache->strings);
		cache->bytes = 0;
	}
	cache->format(cache->context, site, line);
	cache->bytes += line->len;

	struct cached_line *cached = TABLE_AT(cache->lines, struct cached_line, site->id);

	*cached = (struct cached_line){
		.text = g_string_chunk_insert_len(cache->strings, line->str, line->len),
		.length = line->len,
	};
	return cached;
}
