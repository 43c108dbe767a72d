// SPDX-License-Identifier: MIT
#include "swtrace/images/jit_map.h"
#include "symbols/table.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	g_autoptr(GArray) symbols = jit_map_parse(text);
	g_autoptr(GArray) settled = symbols_settle(symbols);

	for (unsigned int i = 0; i < settled->len; i++) {
		const struct symbol *symbol = symbols_get(settled, i);

		g_assert_true(*symbol->name && symbols_at(settled, symbol->start) == symbol);
	}
	return 0;
}
