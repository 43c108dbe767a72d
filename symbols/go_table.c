/* SPDX-License-Identifier: MIT */
#include "symbols/go_table.h"

#include <string.h>

/* Each names the first release that wrote it. */
#define MAGIC_1_2 0xfffffffb
#define MAGIC_1_16 0xfffffffa
#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define WORD 8
/* Where a function's record has these, after its address. */
#define NAME_FIELD 0
#define FRAMES_FIELD 12

/* 0 outside the table. */
static uint64_t number_at(const struct go_table *table, uint64_t offset, size_t size)
{
	if (offset > table->size || size > table->size - offset)
		return 0;
	return number_in_order(table->bytes + offset, size, table->big_endian);
}

static uint64_t header_word(const struct go_table *table, unsigned int index)
{
	return number_at(table, WORD * (1 + index), WORD);
}

bool go_table_open(const void *bytes, size_t size, uint64_t text, struct go_table *ret)
{
	struct go_table table = { .bytes = bytes, .size = size, .field_size = WORD };
	uint32_t magic;

	if (size < 2 * WORD || table.bytes[4] || table.bytes[5] || table.bytes[7] != WORD)
		return false;
	table.big_endian = table.bytes[0] == 0xff;
	table.code_unit = table.bytes[6];
	table.count = header_word(&table, 0);
	magic = number_at(&table, 0, 4);
	if (magic == MAGIC_1_18 || magic == MAGIC_1_20) {
		table.field_size = 4;
		table.code_start = header_word(&table, 2) ?: text;
		table.names = header_word(&table, 3);
		table.frames = header_word(&table, 6);
		table.index = table.records = header_word(&table, 7);
	} else if (magic == MAGIC_1_16) {
		table.names = header_word(&table, 2);
		table.frames = header_word(&table, 5);
		table.index = table.records = header_word(&table, 6);
	} else if (magic == MAGIC_1_2) {
		table.index = 2 * WORD;
	}
	if (!table.index || table.index > size || !table.count ||
	    table.count >= (size - table.index) / (2 * table.field_size))
		return false;
	*ret = table;
	return true;
}

/* That of `count` is the end of the last function. */
static uint64_t start_of(const struct go_table *table, uint64_t function)
{
	return table->code_start +
	       number_at(table, table->index + 2 * function * table->field_size, table->field_size);
}

static uint32_t field_of(const struct go_table *table, uint64_t function, unsigned int field)
{
	uint64_t record = number_at(table, table->index + (2 * function + 1) * table->field_size,
				    table->field_size);

	return number_at(table, table->records + record + table->field_size + field, 4);
}

void go_table_list(const struct go_table *table, GArray *symbols)
{
	const uint8_t *last_end = memrchr(table->bytes, 0, table->size);

	for (uint64_t i = 0; i < table->count; i++) {
		uint64_t name = table->names + field_of(table, i, NAME_FIELD);
		struct symbol symbol = { .start = start_of(table, i), .rank = SYMBOL_LOCAL };

		if (name >= (size_t)(last_end - table->bytes) || !table->bytes[name] ||
		    start_of(table, i + 1) <= symbol.start)
			continue;
		symbol.size = start_of(table, i + 1) - symbol.start;
		symbol.name = (const char *)table->bytes + name;
		g_array_append_val(symbols, symbol);
	}
}

static uint32_t take_varint(const struct go_table *table, uint64_t *offset)
{
	uint32_t value = 0, byte = 0x80;

	for (int shift = 0; byte & 0x80 && shift < 32; shift += 7) {
		byte = number_at(table, (*offset)++, 1);
		value |= (byte & 0x7f) << shift;
	}
	return value;
}

bool go_table_frame_size(const struct go_table *table, uint64_t address, uint64_t *ret)
{
	uint64_t low = 0, high = table->count, offset, end;
	uint32_t value = -1, change;

	while (low + 1 < high) {
		uint64_t middle = (low + high) / 2;

		*(start_of(table, middle) <= address ? &low : &high) = middle;
	}
	end = start_of(table, low);
	offset = field_of(table, low, FRAMES_FIELD);
	if (address < end || !offset)
		return false;
	/* Pairs of a change, with its sign in the lowest bit, and the length of code that it is
	 * for. */
	for (offset += table->frames; (change = take_varint(table, &offset));) {
		value += change & 1 ? ~(change >> 1) : change >> 1;
		end += (uint64_t)take_varint(table, &offset) * table->code_unit;
		*ret = value;
		if (address < end)
			return (int32_t)value >= 0;
	}
	return false;
}
