// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/models/lru.h"

#include <inttypes.h>
#include <string.h>

#include "common/parse.h"

#define LEAST_LINE 8
#define LARGEST_LINE (1 << 30)

struct nrm_error *lru_shape_parse(const char *option, const char *text, bool is_tlb,
				  struct lru_shape *ret)
{
	g_auto(GStrv) parts = g_strsplit(text, ",", -1);
	const char *const line_name = is_tlb ? "page" : "line";
	uint64_t lines;

	if (g_strv_length(parts) != 3)
		return nrm_error_new("%s %s is not three numbers; write %s %s", option, text,
				     option,
				     is_tlb ? "ENTRIES,WAYS,PAGE, such as 64,4,4K"
					    : "SIZE,WAYS,LINE, such as 32K,8,64");
	NRM_TRY(parse_bytes(option, parts[0], &ret->size));
	NRM_TRY(parse_count(option, parts[1], &ret->ways));
	NRM_TRY(parse_bytes(option, parts[2], &ret->line));
	if (ret->line < LEAST_LINE || ret->line > LARGEST_LINE || (ret->line & (ret->line - 1)))
		return nrm_error_new(
			"%s %s has an impossible %s; give a power of two from %d bytes to 1G",
			option, text, line_name, LEAST_LINE);
	if (!ret->ways || ret->ways > LRU_MAX_WAYS)
		return nrm_error_new(
			"%s %s has %" PRIu64
			" ways; give 1 to %d, or use -reuse for a fully associative cache",
			option, text, ret->ways, LRU_MAX_WAYS);
	lines = is_tlb ? ret->size : ret->size / ret->line;
	if (lines > LRU_MAX_LINES)
		return nrm_error_new(
			"%s %s holds more than %d %ss; give a smaller one, or use -reuse", option,
			text, LRU_MAX_LINES, line_name);
	if (!lines || lines % ret->ways || (!is_tlb && ret->size % ret->line))
		return nrm_error_new(
			"%s %s does not divide into whole sets; make its first number a multiple of %" PRIu64,
			option, text, ret->ways * (is_tlb ? 1 : ret->line));
	ret->size = lines * ret->line;
	return NULL;
}

void lru_init(struct lru *lru, const struct lru_shape *shape)
{
	const uint64_t sets = shape->size / shape->line / shape->ways;

	*lru = (struct lru){
		.tags = g_new0(uint64_t, sets * shape->ways),
		.sets = sets,
		.ways = shape->ways,
		.line_bits = __builtin_ctzll(shape->line),
		.has_odd_sets = sets & (sets - 1),
	};
}

void lru_clear(struct lru *lru)
{
	g_clear_pointer(&lru->tags, g_free);
}

void lru_append(struct lru *lru, const struct lru *later)
{
	for (uint64_t set = 0; set < lru->sets; set++) {
		const uint64_t *tags = later->tags + set * lru->ways;

		if (tags[lru->ways - 1]) {
			memcpy(lru->tags + set * lru->ways, tags, lru->ways * sizeof(*tags));
			continue;
		}
		for (uint32_t way = *tags ? lru->ways : 0; way--;)
			if (tags[way])
				lru_touch(lru, ~tags[way]);
	}
}
