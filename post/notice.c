// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/notice.h"

#include <stdio.h>

#include "post/text.h"

void notice(const char *format, ...)
{
	static GHashTable *shown;
	va_list args;

	va_start(args, format);
	char *line = text_make_printable(g_strdup_vprintf(format, args));
	va_end(args);

	if (!shown)
		shown = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (!g_hash_table_contains(shown, line))
		fprintf(stderr, "post: %s\n", line);
	g_hash_table_add(shown, line);
}
