/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A set-associative cache or TLB that evicts what was least recently used. */
#ifndef POST_ANALYSES_MODELS_LRU_H
#define POST_ANALYSES_MODELS_LRU_H

#include <glib.h>

#include "libnrm/error.h"

#define LRU_MAX_WAYS 1024
#define LRU_MAX_LINES (1 << 26)

/* A TLB's lines are pages, and its size is what it covers. */
struct lru_shape {
	uint64_t size, ways, line;
};

struct lru {
	uint64_t *tags; /* By set, the newest first: the complement of a line's number, or 0. */
	uint64_t sets;
	uint32_t ways;
	uint8_t line_bits;
	bool has_odd_sets; /* Their number is no power of two. */
};

enum lru_outcome {
	LRU_HIT,
	LRU_MISS,
	/*
	 * Absent, and the set had room. In a cache that started empty in mid-run, only these depend
	 * on what went before: repeat them, in order, on the earlier cache to learn their outcomes.
	 */
	LRU_COLD,
};

/* Reads SIZE,WAYS,LINE; for a TLB, ENTRIES,WAYS,PAGE. `option` is for messages. */
NRM_MUST_CHECK struct nrm_error *lru_shape_parse(const char *option, const char *text, bool is_tlb,
						 struct lru_shape *ret);
void lru_init(struct lru *lru, const struct lru_shape *shape);
void lru_clear(struct lru *lru);
/* Makes `lru` what it would be after all that `later`, which started empty, has seen. */
void lru_append(struct lru *lru, const struct lru *later);

static inline uint64_t *lru_set(const struct lru *lru, uint64_t line)
{
	return lru->tags +
	       (G_UNLIKELY(lru->has_odd_sets) ? line % lru->sets : line & (lru->sets - 1)) *
		       lru->ways;
}

static inline bool lru_has_room(const struct lru *lru, uint64_t line)
{
	return !lru_set(lru, line)[lru->ways - 1];
}

/* What a quick test needs, to be kept in registers. */
struct lru_view {
	const uint64_t *tags;
	uint64_t set_mask, ways;
	unsigned int line_bits;
};

static inline struct lru_view lru_view(const struct lru *lru)
{
	return (struct lru_view){ lru->tags, lru->has_odd_sets ? 0 : lru->sets - 1, lru->ways,
				  lru->line_bits };
}

/* True only if all from `first` to `last` lies in one line, and touching that would change nothing.
 */
static inline bool lru_is_newest(struct lru_view view, uint64_t first, uint64_t last)
{
	const uint64_t line = first >> view.line_bits;

	return view.tags[(line & view.set_mask) * view.ways] == ~line &&
	       last >> view.line_bits == line;
}

static inline enum lru_outcome lru_touch(struct lru *lru, uint64_t line)
{
	uint64_t *tag = lru_set(lru, line), *const end = tag + lru->ways;
	uint64_t carried = ~line;

	do {
		const uint64_t displaced = *tag;

		*tag = carried;
		if (displaced == ~line)
			return LRU_HIT;
		carried = displaced;
	} while (++tag < end);
	return carried ? LRU_MISS : LRU_COLD;
}

#endif
