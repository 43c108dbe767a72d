// SPDX-License-Identifier: MIT
#include "common/lines.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *skip_byte_order_mark(const char *text)
{
	return g_str_has_prefix(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text;
}

struct nrm_error *read_text(const char *path, size_t limit, char **ret)
{
	g_autofree char *text = g_malloc(limit + 2);
	FILE *file = fopen(path, "re");
	size_t size = file ? fread(text, 1, limit + 1, file) : 0;
	int code = !file || ferror(file) ? errno : 0;

	if (file)
		fclose(file);
	if (code)
		return nrm_error_remedy(nrm_error_os(code, "cannot read %s", path),
					"check its name");
	if (size > limit)
		return nrm_error_new("%s is larger than %zu MiB; check that it is the right file",
				     path, limit >> 20);
	if (memchr(text, '\0', size))
		return nrm_error_new("%s is binary or UTF-16; save it as plain UTF-8 text", path);
	text[size] = '\0';
	*ret = g_strdup(skip_byte_order_mark(text));
	return NULL;
}

struct nrm_error *read_short_text(const char *path, char ***ret)
{
	g_autofree char *text = NULL;

	NRM_TRY(read_text(path, SHORT_TEXT_BYTES, &text));
	*ret = g_regex_split_simple("\r\n?|\n", text, G_REGEX_RAW, 0);
	for (char **line = *ret; *line; line++)
		g_strstrip(*line);
	return NULL;
}
