// SPDX-License-Identifier: GPL-3.0-or-later
#include "common/intervals.h"
#include "post/export/pieces.h"
#include "tests/fuzz/fuzz.h"

static void read_as_phases(char **lines)
{
	g_autoptr(GArray) intervals = NULL;
	struct nrm_error *error = intervals_parse("input", lines, &intervals);

	if (!error) {
		g_assert_true(intervals_recognise(lines));
		g_assert_true(intervals_covered(intervals, UINT64_MAX) >=
			      g_array_index(intervals, struct interval, 0).count);
	}
	nrm_error_free(error);
}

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
	read_as_phases(lines);
	return 0;
}
