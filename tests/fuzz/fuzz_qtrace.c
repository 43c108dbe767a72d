// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/qtrace/format.h"
#include "post/qtrace/import.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct nrm_trace *trace = NULL;
	struct qt_parser parser = { 0 };
	g_autofree char *damage = NULL;
	size_t at = 0, used;
	struct qt_item item;

	for (; qt_parse(&parser, data + at, size - at, &used, &item) == QT_PARSED; at += used)
		g_assert_true(used && used <= size - at);
	/* The import starts threads, which is slow: leave it to inputs that get somewhere. */
	if (at * 2 > size)
		nrm_error_free(qtrace_import(as_file(data, size), &trace, &damage));
	g_assert_true(!trace || !nrm_trace_damage(trace));
	nrm_trace_close(trace);
	return 0;
}
