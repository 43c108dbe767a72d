/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * Two branch predictors. Each function predicts, learns the outcome, and returns whether the
 * prediction was wrong. A structure of zeros is a predictor that has seen nothing. Outcomes are
 * hard for this machine to predict too, so the code avoids branching on them.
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
	uint8_t counters[1 << (SIMPLE_ADDRESS_BITS + SIMPLE_HISTORY_BITS)];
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
	uint8_t *counter =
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
#define TAGE_TABLES 4
#define TAGE_INDEX_BITS 12
#define TAGE_BASE_BITS 14
#define TAGE_TARGET_BITS 12

struct tage_entry {
	uint16_t tag;
	uint8_t counter; /* Three bits; from 4 it says taken. */
	uint8_t useful; /* It was right since another branch last wanted its place. */
};

struct tage_predictor {
	struct tage_entry base[1 << TAGE_BASE_BITS];
	struct tage_entry tables[TAGE_TABLES][1 << TAGE_INDEX_BITS];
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
	static const uint64_t lengths[TAGE_TABLES] = { (1 << 6) - 1, (1 << 14) - 1, (1U << 30) - 1,
						       UINT64_MAX };

	return (key ^ (history & lengths[table])) * PREDICTOR_MIXER;
}

static inline struct tage_entry *tage_slot(struct tage_predictor *predictor, unsigned int table,
					   uint64_t hash)
{
	return &predictor->tables[table][hash >> (64 - TAGE_INDEX_BITS)];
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

		if (!entry->useful) {
			*entry = (struct tage_entry){ tage_tag(hash), 3 + taken, 0 };
			return;
		}
		entry->useful = 0;
	}
}

static inline bool tage_branch(struct tage_predictor *predictor, uint64_t key, uint64_t history,
			       bool taken)
{
	static const uint8_t next[8][2] = { { 0, 1 }, { 0, 2 }, { 1, 3 }, { 2, 4 },
					    { 3, 5 }, { 4, 6 }, { 5, 7 }, { 6, 7 } };
	struct tage_entry *entries[TAGE_TABLES + 1] = {
		&predictor->base[key >> (64 - TAGE_BASE_BITS)]
	};
	unsigned int matches = 1;

#pragma GCC unroll 4
	for (unsigned int table = 0; table < TAGE_TABLES; table++) {
		const uint64_t hash = tage_hash(key, history, table);

		entries[table + 1] = tage_slot(predictor, table, hash);
		matches |= (unsigned int)(entries[table + 1]->tag == tage_tag(hash)) << (table + 1);
	}

	const unsigned int longest = 31 - __builtin_clz(matches);
	struct tage_entry *provider = entries[longest];
	const bool wrong = provider->counter >> 2 != taken;

	provider->counter = next[provider->counter][taken];
	provider->useful = !wrong;
	if (G_UNLIKELY(wrong))
		tage_allocate(predictor, longest, key, history, taken);
	return wrong;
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
