/* SPDX-License-Identifier: MIT */
/* The table of functions that Go's runtime needs, and that stripping leaves: .gopclntab. */
#ifndef SYMBOLS_GO_TABLE_H
#define SYMBOLS_GO_TABLE_H

#include "symbols/table.h"

/* The offsets count from the table's start. */
struct go_table {
	const uint8_t *bytes;
	size_t size;
	bool big_endian;
	uint8_t code_unit; /* Bytes that a step of 1 in the table of frames stands for. */
	uint8_t field_size; /* Of each address and offset in the index. */
	uint64_t count;
	uint64_t code_start; /* What the index's addresses count from. */
	uint64_t index, records, names, frames;
};

/* Borrows the bytes. `text` is the start of the program's code. False for any other data. */
bool go_table_open(const void *bytes, size_t size, uint64_t text, struct go_table *ret);
/* Appends a symbol for each function. The names point into the table. */
void go_table_list(const struct go_table *table, GArray *symbols);
/* How far the function at an address has moved the stack pointer there. */
bool go_table_frame_size(const struct go_table *table, uint64_t address, uint64_t *ret);

#endif
