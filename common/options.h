/* SPDX-License-Identifier: MIT */
/* Command-line options. Parsing, --help and the check of the manual pages read the same tables. */
#ifndef COMMON_OPTIONS_H
#define COMMON_OPTIONS_H

#include <stdio.h>

#include "libnrm/error.h"

enum option_type {
	OPTION_FLAG, /* bool */
	OPTION_TEXT, /* const char * */
	OPTION_OPTIONAL_TEXT, /* The same, left alone if no word follows or the next starts with '-'
			       */
	OPTION_TEXTS, /* GPtrArray * of const char *, made on first use; may be repeated */
	OPTION_COUNT, /* uint64_t; see parse_count() */
	OPTION_BYTES, /* uint64_t; see parse_bytes() */
	OPTION_SECONDS, /* double; see parse_seconds() */
	OPTION_NUMBER, /* double */
	OPTION_COUNT_PAIR, /* uint64_t[2], from two words */
};

/* A table ends with an entry that has no name. */
struct option_spec {
	const char *name; /* Without dashes. One dash or two, and NAME=VALUE, are accepted. */
	const char *argument; /* Its name in the help; NULL for a flag. */
	const char *help;
	enum option_type type;
	void *value;
	bool *given; /* Optional. */
};

enum option_order {
	OPTIONS_ANYWHERE,
	OPTIONS_FIRST, /* The first other word ends the options: it starts a command. */
};

/*
 * `words` ends with NULL and lacks the program's name; so does `tables`. On return `words` holds
 * only the words that are not options. `command` is for messages, such as "swtrace run".
 * A second, different value is refused, but for OPTION_TEXTS.
 */
NRM_MUST_CHECK struct nrm_error *options_parse(const char *command,
					       const struct option_spec *const *tables,
					       enum option_order order, char **words);
/* A line an option. `dashes` is "-" or "--"; one-letter names always get one. */
void options_print(FILE *out, const struct option_spec *table, const char *dashes);

#endif
