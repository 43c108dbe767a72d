// SPDX-License-Identifier: MIT
#include <string.h>

#include "symbols/go_table.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GArray) symbols = symbols_new();
	struct go_table table;
	uint64_t frame_size;

	if (!go_table_open(data, size, 0x1000, &table))
		return 0;
	go_table_list(&table, symbols);
	for (unsigned int i = 0; i < symbols->len; i++) {
		const struct symbol *symbol = symbols_get(symbols, i);

		g_assert_true(strlen(symbol->name) && symbol->size);
		if (go_table_frame_size(&table, symbol->start + symbol->size / 2, &frame_size))
			g_assert_true(frame_size <= INT32_MAX);
	}
	return 0;
}
