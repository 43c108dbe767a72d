// SPDX-License-Identifier: MIT
#include "symbols/kernel.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint64_t address = 0xffffffff81000010;
	struct kernel_symbols *kernel = kernel_symbols_parse(g_strndup((const char *)data, size));
	const struct symbol *found = symbols_at(kernel->symbols, address);

	g_assert_true(!found || (found->start <= address && found->owner < kernel->parts->len));
	kernel_symbols_free(kernel);
	return 0;
}
