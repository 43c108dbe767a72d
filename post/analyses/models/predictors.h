/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * Two branch predictors. Each function predicts, learns the outcome, and returns whether the
 * prediction was wrong. A structure of zeros is a predictor that has seen nothing.
 */
#ifndef POST_ANALYSES_MODELS_PREDICTORS_H
#define POST_ANALYSES_MODELS_PREDICTORS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The design that Cachegrind documents: two-bit counters, and the last target of each jump. */
#define SIMPLE_ADDRESS_BITS 7
#define SIMPLE_HISTORY_BITS 7
#define SIMPLE_TARGETS 512

struct simple_predictor {
	uint16_t counters[1 << (SIMPLE_ADDRESS_BITS + SIMPLE_HISTORY_BITS)];
	uint64_t targets[SIMPLE_TARGETS];
};

static inline uint8_t two_bits_learn(uint8_t counter, bool taken)
{
	static const uint8_t next[4][2] = { { 0, 1 }, { 0, 2 }, { 1, 3 }, { 2, 3 } };

	return next[counter][taken];
}

/* `history` has a bit for each earlier outcome, the newest lowest. */
static inline bool simple_branch(struct simple_predictor *predictor, uint64_t address,
				 uint64_t history, bool taken)
{
	uint16_t *counter =
		&predictor->counters[history % (1 << SIMPLE_HISTORY_BITS) << SIMPLE_ADDRESS_BITS |
				     address % (1 << SIMPLE_ADDRESS_BITS)];
	const uint8_t before = *counter;

	*counter = two_bits_learn(before, taken);
	return before >> 1 != taken;
}

static inline bool simple_jump(struct simple_predictor *predictor, uint64_t address,
			       uint64_t target)
{
	uint64_t *known = &predictor->targets[address % SIMPLE_TARGETS];
	const bool wrong = *known != target;

	*known = target;
	return wrong;
}

/*
 * After Seznec's TAGE: tables are searched by ever longer histories, and the longest whose tag
 * matches predicts. A wrong prediction makes an entry in a table of a longer history.
 */
#define TAGE_TABLES 3
#define TAGE_INDEX_BITS 12
#define TAGE_BASE_BITS 14
#define TAGE_TARGET_BITS 12

struct tage_entry {
	uint16_t tag;
	/* A counter of three bits, which from 4 says taken; and TAGE_USEFUL. */
	uint16_t state;
};

/* It was right since another branch last wanted its place. */
#define TAGE_USEFUL 8

struct tage_predictor {
	/* The tagged tables, and then the one that needs no history. */
	struct tage_entry entries[(TAGE_TABLES << TAGE_INDEX_BITS) + (1 << TAGE_BASE_BITS)];
	uint64_t path; /* A few bits of each recent target. */
	struct tage_target {
		uint64_t key, target;
	} targets[1 << TAGE_TARGET_BITS];
	uint64_t last_targets[1 << TAGE_TARGET_BITS];
};

#define PREDICTOR_MIXER 0x9e3779b97f4a7c15

/* What tage_branch() wants in place of an address. It can be kept for a branch. */
static inline uint64_t tage_key(uint64_t address)
{
	address *= PREDICTOR_MIXER;
	return address ^ address >> 29;
}

static inline uint64_t tage_hash(uint64_t key, uint64_t history, unsigned int table)
{
	static const uint64_t lengths[TAGE_TABLES] = { (1 << 8) - 1, (1 << 24) - 1, UINT64_MAX };

	return (key ^ (history & lengths[table])) * PREDICTOR_MIXER;
}

static inline struct tage_entry *tage_slot(struct tage_predictor *predictor, unsigned int table,
					   uint64_t hash)
{
	return &predictor->entries[(table << TAGE_INDEX_BITS) + (hash >> (64 - TAGE_INDEX_BITS))];
}

static inline uint16_t tage_tag(uint64_t hash)
{
	return hash >> (64 - TAGE_INDEX_BITS - 16);
}

static inline void tage_allocate(struct tage_predictor *predictor, unsigned int table, uint64_t key,
				 uint64_t history, bool taken)
{
	for (; table < TAGE_TABLES; table++) {
		const uint64_t hash = tage_hash(key, history, table);
		struct tage_entry *entry = tage_slot(predictor, table, hash);

		if (!(entry->state & TAGE_USEFUL)) {
			*entry = (struct tage_entry){ tage_tag(hash), 3 + taken };
			return;
		}
		entry->state &= ~TAGE_USEFUL;
	}
}

static inline bool tage_branch(struct tage_predictor *predictor, uint64_t key, uint64_t history,
			       bool taken)
{
	/* By counter and outcome. The new state is useful when the counter was right. */
	static const uint8_t next[8][2] = { { 8, 1 },  { 8, 2 },  { 9, 3 },  { 10, 4 },
					    { 3, 13 }, { 4, 14 }, { 5, 15 }, { 6, 15 } };
	struct tage_entry *provider = &predictor->entries[(TAGE_TABLES << TAGE_INDEX_BITS) +
							  (key >> (64 - TAGE_BASE_BITS))];

#pragma GCC unroll 4
	for (unsigned int table = 0; table < TAGE_TABLES; table++) {
		const uint64_t hash = tage_hash(key, history, table);
		struct tage_entry *entry = tage_slot(predictor, table, hash);

		provider = __builtin_expect_with_probability(entry->tag == tage_tag(hash), 1, 0.5)
				   ? entry
				   : provider;
	}

	const uint16_t state = next[provider->state % TAGE_USEFUL][taken];

	provider->state = state;
	if (G_LIKELY(state & TAGE_USEFUL))
		return false;

	const unsigned int table = (provider - predictor->entries) >> TAGE_INDEX_BITS;

	tage_allocate(predictor, table < TAGE_TABLES ? table + 1 : 0, key, history, taken);
	return true;
}

/* The target that followed the same recent jumps and branches, or else the last one. */
static inline bool tage_jump(struct tage_predictor *predictor, uint64_t key, uint64_t history,
			     uint64_t target)
{
	const uint64_t hash =
		(key ^ (predictor->path & 0xffffff) << 8 ^ (history & 0xff)) * PREDICTOR_MIXER;
	struct tage_target *entry = &predictor->targets[hash >> (64 - TAGE_TARGET_BITS)];
	uint64_t *last = &predictor->last_targets[key >> (64 - TAGE_TARGET_BITS)];
	const bool known = entry->key == hash;
	const bool wrong = (known ? entry->target : *last) != target;

	if (known || wrong)
		*entry = (struct tage_target){ hash, target };
	*last = target;
	predictor->path = predictor->path << 6 ^ tage_key(target) >> 58;
	return wrong;
}

#endif
