/* SPDX-License-Identifier: MIT */
/* The names of functions as people read and type them. A symbol table holds linkage names. */
#ifndef SYMBOLS_NAMES_H
#define SYMBOLS_NAMES_H

#include <glib.h>
#include <stdbool.h>

/* Demangles C++ and Rust, and replaces control characters. Free the result with g_free(). */
char *name_demangle(const char *linkage_name, bool with_parameters);
/*
 * Whether calling the symbol calls the function that someone means by `wanted`: its linkage name,
 * or the demangled one, whose return type, template arguments and parameters may be left out.
 */
bool name_matches(const char *linkage_name, const char *wanted);
/* A word that each linkage name which matches contains, to spare demangling the rest. Free it. */
char *name_telling_word(const char *wanted);

#define MOST_SUGGESTIONS 3

/* The names that are most like one that matches nothing. Starts as zero, but for `wanted`. */
struct suggestions {
	const char *wanted;
	char *names[MOST_SUGGESTIONS + 1]; /* The likeliest first; ends with NULL. */
	size_t distances[MOST_SUGGESTIONS];
};

void suggestions_offer(struct suggestions *suggestions, const char *linkage_name);
/* Ends their use, and returns what to tell the user. Free that with g_free(). */
char *suggestions_finish(struct suggestions *suggestions);

#endif
