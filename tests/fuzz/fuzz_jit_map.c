// SPDX-License-Identifier: MIT
#include "symbols/jit_names.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	uint64_t address = g_ascii_strtoull(text ?: "", NULL, 16);
	struct jit_names *names = jit_names_new();
	const struct jit_entry *entry;

	jit_names_add_map(names, text, 1);
	entry = jit_names_at(names, address, 2);
	g_assert_true(!entry || (*entry->name && address - entry->start < entry->size));
	jit_names_free(names);
	return 0;
}
