// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/models/recency.h"

#include <stdbool.h>

#define WORD_BITS 6
#define FAN_BITS 4
#define FAN_MASK ((1U << FAN_BITS) - 1)
#define LEAST_STAMPS (1U << 16)
/* Stamps for each line, when they are handed out anew. */
#define STAMPS_PER_LINE 3

static bool is_in_use(const uint64_t *in_use, uint32_t stamp)
{
	return in_use[stamp >> WORD_BITS] >> stamp % 64 & 1;
}

static void stamp_line(struct recency *recency, uint64_t line)
{
	const uint32_t stamp = recency->next++;

	recency->lines[stamp] = line;
	recency->in_use[stamp >> WORD_BITS] |= 1ULL << stamp % 64;
	*line_map_at(&recency->stamps, line) = stamp + 1;
}

static void free_tables(const struct recency *recency)
{
	g_free(recency->lines);
	g_free(recency->in_use);
	for (int level = 0; level < RECENCY_LEVELS; level++)
		g_free(recency->freed[level]);
}

/* Gives the lines new stamps without holes, in their order. */
static void renumber(struct recency *recency)
{
	const struct recency old = *recency;
	uint64_t lines = 0, words;

	for (uint32_t word = 0; word < old.capacity >> WORD_BITS; word++)
		lines += __builtin_popcountll(old.in_use[word]);
	words = MAX(lines * STAMPS_PER_LINE, LEAST_STAMPS) >> WORD_BITS;
	if (words > UINT32_MAX >> WORD_BITS)
		g_error("-reuse cannot follow so many lines; select less with -count");
	recency->capacity = words << WORD_BITS;
	recency->next = 0;
	recency->lines = g_new(uint64_t, recency->capacity);
	recency->in_use = g_new0(uint64_t, words);
	for (int level = 0; level < RECENCY_LEVELS; level++)
		recency->freed[level] = g_new0(uint32_t, (words >> FAN_BITS * level) + 1);
	for (uint32_t stamp = 0; stamp < old.next; stamp++)
		if (is_in_use(old.in_use, stamp))
			stamp_line(recency, old.lines[stamp]);
	free_tables(&old);
}

/* Gives a stamp up, and returns how many later ones are in use. */
static uint32_t release(struct recency *recency, uint32_t stamp)
{
	uint32_t at = stamp >> WORD_BITS, last = (recency->next - 1) >> WORD_BITS;
	uint32_t later = __builtin_popcountll(recency->in_use[at] >> stamp % 64) - 1;

	recency->in_use[at] &= ~(1ULL << stamp % 64);
	/* Past this word, count all stamps and take off those that were given up. */
	if (last > at)
		later += recency->next - ((at + 1) << WORD_BITS);
	/* No sum includes the first count of a level. */
	for (int level = 0; level < RECENCY_LEVELS && last; level++) {
		uint32_t *freed = recency->freed[level];

		freed[at]++;
		for (uint32_t i = at + 1; i <= MIN(at | FAN_MASK, last); i++)
			later -= freed[i];
		at >>= FAN_BITS;
		last >>= FAN_BITS;
	}
	return later;
}

uint32_t recency_exchange(struct recency *recency, uint64_t line, uint64_t displaced)
{
	const uint32_t stamp = *line_map_at(&recency->stamps, line);
	const uint32_t distance =
		stamp ? RECENCY_FRONT + release(recency, stamp - 1) : RECENCY_FIRST_TOUCH;

	if (recency->next == recency->capacity)
		renumber(recency);
	stamp_line(recency, displaced);
	return distance;
}

void recency_append(struct recency *recency, const struct recency *later)
{
	for (uint32_t stamp = 0; stamp < later->next; stamp++)
		if (is_in_use(later->in_use, stamp))
			recency_touch(recency, later->lines[stamp]);
	for (int i = RECENCY_FRONT; i--;)
		if (later->front[i])
			recency_touch(recency, ~later->front[i]);
}

void recency_clear(struct recency *recency)
{
	free_tables(recency);
	line_map_clear(&recency->stamps);
}
