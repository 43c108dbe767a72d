/* SPDX-License-Identifier: MIT */
/* A table of named address ranges, with one name for each address. */
#ifndef SYMBOLS_TABLE_H
#define SYMBOLS_TABLE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Among aliases the lowest rank wins, after the fewest leading underscores. */
enum symbol_rank {
	SYMBOL_PREFERRED, /* Wins whatever its underscores. */
	SYMBOL_EXPORTED,
	SYMBOL_GLOBAL,
	SYMBOL_WEAK,
	SYMBOL_LOCAL,
	SYMBOL_LABEL, /* Loses whatever its underscores. */
	SYMBOL_DATA, /* Only ends the function before it. */
};

struct symbol {
	uint64_t start;
	uint64_t size; /* 0 before symbols_settle(): up to `limit` or the next symbol. */
	uint64_t limit;
	const char *name;
	uint16_t owner; /* The kernel module. */
	uint8_t rank; /* enum symbol_rank */
	uint8_t local_entry; /* Bytes to the entry that POWER's local calls use. */
	bool indirect; /* It picks the function at load time. */
	bool stored;
};

GArray *symbols_new(void);
/* A sorted copy without aliases or overlaps, in which each symbol has a size. */
GArray *symbols_settle(const GArray *symbols);
/* How many symbols of a settled table start at or below the address. */
size_t symbols_up_to(const GArray *settled, uint64_t address);
/* The symbol that holds the address, or NULL. */
struct symbol *symbols_at(const GArray *settled, uint64_t address);

static inline struct symbol *symbols_get(const GArray *symbols, size_t index)
{
	return &g_array_index(symbols, struct symbol, index);
}

static inline uint64_t number_in_order(const uint8_t *bytes, size_t size, bool big_endian)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | bytes[big_endian ? i : size - 1 - i];
	return value;
}

#endif
