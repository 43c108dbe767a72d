/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/labels.h"

#include <stdbool.h>
#include <string.h>

#define LONGEST_KEPT_WHOLE 48
#define LONGEST_WORD 32

struct label {
	const char *name;
	char *outline;
	GArray *partings; /* Where it differs from others of its outline, in rising order. */
};

static bool opens_arguments(const char *name, const char *at)
{
	const char *word = at - (at > name && at[-1] == '<');

	return *at == '<' && at > name &&
	       (word - name < 8 || strncmp(word - 8, "operator", 8) != 0);
}

static bool is_in_word(char letter)
{
	return g_ascii_isalnum(letter) || letter == '_' || (unsigned char)letter > 127;
}

/* Appends the word at a place, or the one before with the signs that follow it. Returns its end. */
static size_t append_word(GString *text, const char *name, size_t at, size_t earliest)
{
	size_t start = at, end = at;

	while (start > earliest && is_in_word(name[start - 1]) && at - start < LONGEST_WORD / 2)
		start--;
	while (name[end] && !is_in_word(name[end]) && end - at < 3 && name[end] != '>')
		end++;
	while (is_in_word(name[end]) && end - start < LONGEST_WORD)
		end++;
	g_string_append_len(text, name + start, (gssize)(end - start));
	g_string_append(text, end > start ? "…" : "");
	return end;
}

/* `partings` may be NULL. */
static char *shorten(const char *name, const GArray *partings)
{
	GString *text = g_string_new("");
	size_t shown = 0;
	guint depth = 0, next = 0;

	for (const char *at = name; *at; at++) {
		const size_t place = at - name;

		for (; partings && next < partings->len &&
		       g_array_index(partings, size_t, next) <= place;
		     next++)
			if (depth && place >= shown)
				shown = append_word(text, name, place, shown);
		if (opens_arguments(name, at))
			g_string_append(text, depth++ ? "" : "<…");
		else if (depth && *at == '>' && at[-1] != '-')
			g_string_append(text, --depth ? "" : ">");
		else if (!depth)
			g_string_append_c(text, *at);
	}
	return g_string_free(text, false);
}

static int compare_labels(const void *left, const void *right)
{
	const struct label *a = left, *b = right;

	return strcmp(a->outline, b->outline) ?: strcmp(a->name, b->name);
}

static size_t common_start(const char *a, const char *b)
{
	size_t length = 0;

	while (a[length] && a[length] == b[length])
		length++;
	return length;
}

/* The labels are sorted, so the first and the last differ first. */
static void find_partings(struct label *labels, size_t count)
{
	const size_t at = count > 1 ? common_start(labels[0].name, labels[count - 1].name) : 0;

	if (count < 2 || labels[0].name[at] == labels[count - 1].name[at])
		return;
	for (size_t first = 0, end = 0; first < count; first = end) {
		for (; end < count && labels[end].name[at] == labels[first].name[at]; end++)
			g_array_append_val(labels[end].partings, at);
		find_partings(labels + first, end - first);
	}
}

GHashTable *labels_of(const GPtrArray *names)
{
	GHashTable *table = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct label));

	for (guint i = 0; i < names->len; i++) {
		const char *name = names->pdata[i];

		if (strlen(name) > LONGEST_KEPT_WHOLE && strchr(name, '<'))
			g_array_append_vals(
				list,
				&(struct label){ name, shorten(name, NULL),
						 g_array_new(false, false, sizeof(size_t)) },
				1);
	}
	g_array_sort(list, compare_labels);

	struct label *labels = (void *)list->data;

	for (guint first = 0, end = 0; first < list->len; first = end) {
		while (end < list->len && !strcmp(labels[end].outline, labels[first].outline))
			end++;
		find_partings(labels + first, end - first);
	}
	for (guint i = 0; i < list->len; i++) {
		g_hash_table_insert(table, (void *)labels[i].name,
				    shorten(labels[i].name, labels[i].partings));
		g_array_unref(labels[i].partings);
		g_free(labels[i].outline);
	}
	return table;
}
