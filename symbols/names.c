/* SPDX-License-Identifier: MIT */
#include "symbols/names.h"

#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Where Fedora has it. */
#endif
#include <stdint.h>
#include <string.h>

#define ANONYMOUS "(anonymous namespace)::"
#define LONGEST_COMPARED 64
#define UNLIKE SIZE_MAX

char *name_demangle(const char *linkage_name, bool with_parameters)
{
	/* The demanglers know no endings such as @plt. */
	const char *ending = strchrnul(linkage_name, '@');
	g_autofree char *stem = g_strndup(linkage_name, ending - linkage_name);
	int options = DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0);
	char *plain = rust_demangle(stem, options) ?: cplus_demangle_v3(stem, options);
	char *name = g_strconcat(plain ?: stem, ending, NULL);

	free(plain);
	for (char *at = name; *at; at++)
		if (g_ascii_iscntrl(*at))
			*at = '?';
	return name;
}

static bool demangles_to(const char *linkage_name, bool with_parameters, const char *wanted)
{
	g_autofree char *name = name_demangle(linkage_name, with_parameters);

	return !strcmp(name, wanted);
}

/* A compiler's copy of a function, such as f.isra.0, stands for the function. */
static char *without_clone_suffix(const char *name)
{
	static const char *const copies[] = { ".constprop.", ".isra.", ".lto_priv.", ".llvm." };
	size_t length = strlen(name);

	for (size_t i = 0; i < G_N_ELEMENTS(copies); i++) {
		const char *suffix = strstr(name, copies[i]);

		if (suffix)
			length = MIN(length, (size_t)(suffix - name));
	}
	return g_strndup(name, length);
}

/* Skips template arguments, which Rust writes as ::<T>, and ABI tags. */
static const char *after_decorations(const char *text)
{
	text += g_str_has_prefix(text, "::<") ? 2 : 0;
	while (*text == '<' || *text == '[') {
		int depth = 0;

		do {
			depth += (*text == '<' || *text == '[') - (*text == '>' || *text == ']');
		} while (*++text && depth);
	}
	return text;
}

static bool is_short_form(const char *full, const char *wanted)
{
	const char *named = full + (g_str_has_prefix(full, ANONYMOUS) ? strlen(ANONYMOUS) : 0);
	int depth = 0;

	for (const char *at = full; *at; at++) {
		bool starts_name = at == full || at == named || (!depth && at[-1] == ' ');

		if (starts_name && g_str_has_prefix(at, wanted)) {
			const char *end = at + strlen(wanted);
			const char *rest =
				g_str_has_suffix(wanted, "<") ? end : after_decorations(end);

			if (!*rest || !strcmp(rest, " const") ||
			    (*rest == '(' && !strstr(rest, ")::")))
				return true;
		}
		depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
	}
	return false;
}

/* The older form of Rust's names ends in a hash, which other tools show. */
static bool is_name_with_hash(const char *linkage_name, const char *wanted)
{
	char *name = rust_demangle(linkage_name, DMGL_VERBOSE);
	bool same = name && !strcmp(name, wanted);

	free(name);
	return same;
}

bool name_matches(const char *linkage_name, const char *wanted)
{
	g_autofree char *plain = NULL, *full = NULL;

	if (!strcmp(linkage_name, wanted) || demangles_to(linkage_name, true, wanted))
		return true;
	/* A stub or a piece of a function is not the function. */
	if (strchr(linkage_name, '@'))
		return demangles_to(linkage_name, false, wanted);
	if (strstr(linkage_name, ".cold") || strstr(linkage_name, ".part."))
		return false;
	plain = without_clone_suffix(linkage_name);
	full = name_demangle(plain, true);
	/* The demangler may know a name, and not its parameters. */
	if (!strcmp(plain, wanted) || demangles_to(plain, false, wanted))
		return true;
	return strcmp(plain, full) != 0 &&
	       (is_short_form(full, wanted) || is_name_with_hash(plain, wanted));
}

char *name_telling_word(const char *wanted)
{
	g_autofree char *head = g_strndup(wanted, strcspn(wanted, "<([{@"));
	const char *word = head;

	for (const char *at = head; *at; at++)
		if (!g_ascii_isalnum(*at) && *at != '_')
			word = at + 1;
	/* Mangling abbreviates operators, some of the standard's classes, and Rust's own types. */
	if (strstr(head, "operator") || !strcmp(word, "allocator") || strstr(word, "basic_") ||
	    g_str_has_suffix(word, "stream") || !strcmp(word, "string"))
		word = "";
	return g_strdup(word);
}

/* The fewest letters to add, drop, change or swap. Both have at most LONGEST_COMPARED. */
static size_t edit_distance(const char *a, const char *b)
{
	uint8_t cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
	size_t rows = strlen(a), columns = strlen(b);

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			cost[i][j] = i && j ? MIN(cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]),
						  MIN(cost[i - 1][j], cost[i][j - 1]) + 1)
					    : (int)(i + j);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[rows][columns];
}

/*
 * Nearest is a name that only adds a module, a class or Fortran's underscore; then a slip of the
 * keys; then any name that holds the wanted one.
 */
static size_t distance_between(const char *name, const char *wanted)
{
	size_t length = strlen(name), wanted_length = strlen(wanted);
	size_t allowed = MIN(wanted_length / 3, 2), edits;
	const char *inside = g_strrstr(name, wanted);

	if (inside && (inside == name || !g_ascii_isalnum(inside[-1])) &&
	    (!inside[wanted_length] || !strcmp(inside + wanted_length, "_")))
		return length;
	if (MAX(length, wanted_length) <= LONGEST_COMPARED && length <= wanted_length + allowed &&
	    wanted_length <= length + allowed && (edits = edit_distance(name, wanted)) <= allowed)
		return edits << 16;
	return inside && wanted_length > 2 ? (3 << 16) + length : UNLIKE;
}

void suggestions_offer(struct suggestions *suggestions, const char *linkage_name)
{
	g_autofree char *name = name_demangle(linkage_name, false);
	g_autofree char *lower = g_ascii_strdown(name, -1);
	g_autofree char *wanted = g_ascii_strdown(suggestions->wanted, -1);
	size_t distance = distance_between(lower, wanted);

	if (distance == UNLIKE || strchr(name, '@') ||
	    g_strv_contains((const char *const *)suggestions->names, name))
		return;
	for (size_t i = 0; i < MOST_SUGGESTIONS && name; i++) {
		char *displaced = suggestions->names[i];
		size_t its_distance = suggestions->distances[i];

		if (displaced && its_distance <= distance)
			continue;
		suggestions->names[i] = name;
		suggestions->distances[i] = distance;
		name = displaced;
		distance = its_distance;
	}
}

char *suggestions_finish(struct suggestions *suggestions)
{
	g_autofree char *list = g_strjoinv("' or '", suggestions->names);

	for (char **name = suggestions->names; *name; name++)
		g_free(*name);
	if (*list)
		return g_strdup_printf("did you mean '%s'?", list);
	return g_strdup(
		"look its name up with nm, and check that it is neither inlined nor stripped");
}
