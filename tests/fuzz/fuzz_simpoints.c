// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/export/pieces.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GArray) intervals = g_array_new(false, false, sizeof(uint64_t));
	g_autofree char *text = g_strndup((const char *)data, size);
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
	struct nrm_error *error = simpoints_parse("input", lines, intervals);

	for (unsigned int i = 1; !error && i < intervals->len; i++)
		g_assert_true(g_array_index(intervals, uint64_t, i - 1) <
			      g_array_index(intervals, uint64_t, i));
	nrm_error_free(error);
	return 0;
}
