// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/kernel_symbols.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct nrm_module kernel = { .kind = NRM_MODULE_KERNEL, .path = "[kernel]" };
	const uint64_t address = 0xffffffff81000010;
	struct kernel_symbols *symbols = NULL;
	struct nrm_symbol found;

	nrm_error_free(kernel_symbols_parse("input", (const char *)data, size, &symbols));
	if (symbols && kernel_symbols_find(symbols, &kernel, address, &found))
		g_assert_true(found.start <= address && found.name);
	kernel_symbols_free(symbols);
	return 0;
}
