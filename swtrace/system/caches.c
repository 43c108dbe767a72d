// SPDX-License-Identifier: MIT
#include "swtrace/system/caches.h"

#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>

static char *attribute(unsigned int index, const char *name)
{
	g_autofree char *path =
		g_strdup_printf("/sys/devices/system/cpu/cpu0/cache/index%u/%s", index, name);
	char *text = NULL;

	g_file_get_contents(path, &text, NULL, NULL);
	return text;
}

static unsigned long number(unsigned int index, const char *name)
{
	g_autofree char *text = attribute(index, name);

	return text ? strtoul(text, NULL, 10) : 0;
}

static void describe(GString *text, const char *name, unsigned int index)
{
	const unsigned long kib = number(index, "size"),
			    ways = number(index, "ways_of_associativity");
	const unsigned long line = number(index, "coherency_line_size");

	if (kib && ways && line)
		g_string_append_printf(text, "%s%s=%lu,%lu,%lu", text->len ? " " : "", name,
				       kib << 10, ways, line);
}

char *caches_describe(void)
{
	GString *text = g_string_new(NULL);
	unsigned int index;

	for (index = 0; number(index, "level"); index++) {
		g_autofree char *type = attribute(index, "type");

		if (type && number(index, "level") == 1)
			describe(text, g_str_has_prefix(type, "Instruction") ? "I1" : "D1", index);
	}
	if (index && number(index - 1, "level") > 1)
		describe(text, "LL", index - 1);
	return g_string_free(text, false);
}
