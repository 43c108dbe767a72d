/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Text for reports. Numbers are formatted here where printf would dominate a line. */
#ifndef POST_IO_TEXT_H
#define POST_IO_TEXT_H

#include <glib.h>
#include <stdint.h>
#include <string.h>

/* The room that put_hex() and put_decimal() need. Each returns the end of what it wrote. */
#define TEXT_NUMBER_ROOM 20

static inline uint64_t eight_hex_digits(uint32_t value)
{
	uint64_t nibbles = value;

	nibbles = (nibbles | nibbles << 16) & 0x0000ffff0000ffff;
	nibbles = (nibbles | nibbles << 8) & 0x00ff00ff00ff00ff;
	nibbles = (nibbles | nibbles << 4) & 0x0f0f0f0f0f0f0f0f;

	uint64_t letters = (nibbles + 0x0606060606060606) >> 4 & 0x0101010101010101;

	return GUINT64_TO_BE(nibbles + 0x3030303030303030 + letters * ('a' - '0' - 10));
}

static inline char *put_hex(char *at, uint64_t value)
{
	unsigned int zeros = __builtin_clzll(value | 1) / 4;
	uint64_t aligned = value << zeros * 4;
	uint64_t digits[2] = { eight_hex_digits(aligned >> 32), eight_hex_digits(aligned) };

	memcpy(at, digits, sizeof(digits));
	return at + 16 - zeros;
}

static inline char *put_decimal(char *at, uint64_t value)
{
	char *end = at + 1;

	for (uint64_t rest = value; rest >= 10; rest /= 10)
		end++;
	for (char *digit = end; digit != at; value /= 10)
		*--digit = (char)('0' + value % 10);
	return end;
}

/* Replaces control characters in place, and returns `text`. */
static inline char *text_make_printable(char *text)
{
	for (char *at = text; *at; at++)
		if (g_ascii_iscntrl(*at))
			*at = '?';
	return text;
}

/* Consumes `owned`, and returns it printable. Equal texts give one pointer. */
static inline const char *text_keep(GStringChunk *strings, char *owned)
{
	g_autofree char *text = owned;

	return g_string_chunk_insert_const(strings, text_make_printable(text));
}

/* What follows the last slash. */
static inline const char *path_file_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

#endif
