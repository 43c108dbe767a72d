// SPDX-License-Identifier: MIT
#include "symbols/jit_names.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree uint8_t *half = g_memdup2(data, size / 2);
	struct jit_names *names = jit_names_new();
	uint64_t taken = jit_names_add_dump(names, half, size / 2, 1);
	const struct jit_entry *entry;

	if (taken < size)
		jit_names_add_dump(names, data + taken, size - taken, 2);
	entry = jit_names_at(names, 0x1004, 15);
	g_assert_true(!entry || (*entry->name && 0x1004 - entry->start < entry->size));
	jit_names_free(names);
	return 0;
}
