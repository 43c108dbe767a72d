// SPDX-License-Identifier: MIT
#include "swtrace/system/say.h"

#include <glib.h>
#include <stdio.h>

void command_say(const char *format, ...)
{
	g_autofree char *text = NULL;
	g_auto(GStrv) lines = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	lines = g_strsplit(text, "\n", -1);
	for (char **line = lines; *line; line++)
		if (**line)
			fprintf(stderr, "swtrace: %s\n", *line);
}
