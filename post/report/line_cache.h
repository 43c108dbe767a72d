/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The unchanging part of each static instruction's line, formatted once. */
#ifndef POST_REPORT_LINE_CACHE_H
#define POST_REPORT_LINE_CACHE_H

#include "post/io/output.h"
#include "post/code/replay.h"

struct cached_line {
	const char *text;
	size_t length;
	uint64_t shift;
};

/* The site has the addresses at which it ran. */
typedef void line_format_fn(void *context, const struct nrm_site *site, GString *line);

struct line_cache {
	line_format_fn *format;
	void *context;
	GArray *lines; /* By site: the last one used. */
	GHashTable *moved; /* Those of sites that ran with several shifts. */
	GStringChunk *strings;
	size_t bytes;
};

void line_cache_init(struct line_cache *cache, line_format_fn *format, void *context);
void line_cache_clear(struct line_cache *cache);
const struct cached_line *line_cache_fill(struct line_cache *cache,
					  const struct nrm_executed_block *block, uint32_t index);

static inline void line_cache_print(struct line_cache *cache,
				    const struct nrm_executed_block *block, uint32_t index,
				    struct output *out)
{
	const struct cached_line *line =
		TABLE_AT(cache->lines, struct cached_line, block->code->sites[index]->id);

	if (G_UNLIKELY(!line->text || line->shift != block->shift))
		line = line_cache_fill(cache, block, index);
	if (G_LIKELY(line->length <= (size_t)(out->end - out->at)))
		out->at = mempcpy(out->at, line->text, line->length);
	else
		output_write(out, line->text, line->length);
}

#endif
