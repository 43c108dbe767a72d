// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/io/notice.h"

#include <stdio.h>

#include "post/io/text.h"

#define MAX_OF_ONE_KIND 3

/* Consumes `line`. */
static void show(char *line)
{
	static GHashTable *shown;

	if (!shown)
		shown = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (!g_hash_table_contains(shown, text_make_printable(line)))
		fprintf(stderr, "post: %s\n", line);
	g_hash_table_add(shown, line);
}

void notice(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	show(g_strdup_vprintf(format, args));
	va_end(args);
}

void notice_of_many(const char *summary, const char *format, ...)
{
	static GData *counts;
	size_t count = GPOINTER_TO_SIZE(g_datalist_get_data(&counts, summary));
	va_list args;

	g_datalist_set_data(&counts, summary, GSIZE_TO_POINTER(count + 1));
	va_start(args, format);
	show(count < MAX_OF_ONE_KIND ? g_strdup_vprintf(format, args) : g_strdup(summary));
	va_end(args);
}
