/* SPDX-License-Identifier: GPL-3.0-or-later */
#ifndef POST_IO_JSON_H
#define POST_IO_JSON_H

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

/* Text from a trace need not be UTF-8. NULL gives null. */
static inline json_t *json_text(const char *text)
{
	g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;

	return valid ? json_string_nocheck(valid) : json_null();
}

/* The same, and frees the text. */
static inline json_t *json_take_text(char *text)
{
	json_t *result = json_text(text);

	g_free(text);
	return result;
}

static inline json_int_t json_count(uint64_t count)
{
	return (json_int_t)MIN(count, INT64_MAX);
}

static inline void json_append_count(json_t *array, uint64_t count)
{
	json_array_append_new(array, json_integer(json_count(count)));
}

static inline void json_append_triple(json_t *array, uint64_t first, uint64_t second,
				      uint64_t third)
{
	json_append_count(array, first);
	json_append_count(array, second);
	json_append_count(array, third);
}

#endif
