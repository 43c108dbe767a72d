// SPDX-License-Identifier: MIT
#include "common/options.h"

#include <glib.h>
#include <string.h>

#include "common/parse.h"

static const struct option_spec *find_option(const struct option_spec *const *tables,
					     const char *name, size_t length)
{
	for (; *tables; tables++)
		for (const struct option_spec *spec = *tables; spec->name; spec++)
			if (strlen(spec->name) == length && !memcmp(spec->name, name, length))
				return spec;
	return NULL;
}

static struct nrm_error *store_value(const struct option_spec *spec, const char *option,
				     unsigned int position, const char *text)
{
	GPtrArray **texts = spec->value;

	switch (spec->type) {
	case OPTION_TEXTS:
		if (!*texts)
			*texts = g_ptr_array_new();
		g_ptr_array_add(*texts, (char *)text);
		return NULL;
	case OPTION_COUNT:
	case OPTION_COUNT_PAIR:
		return parse_count(option, text, (uint64_t *)spec->value + position);
	case OPTION_BYTES:
		return parse_bytes(option, text, spec->value);
	case OPTION_SECONDS:
		return parse_seconds(option, text, spec->value);
	case OPTION_NUMBER:
		return parse_number(option, text, spec->value);
	default:
		*(const char **)spec->value = text;
		return NULL;
	}
}

/* `earlier` maps each place that has been filled to the text that it was filled from. */
static struct nrm_error *refuse_second_value(GHashTable *earlier, const struct option_spec *spec,
					     const char *option, unsigned int position,
					     const char *text)
{
	void *place = (uint64_t *)spec->value + position;
	const char *first = g_hash_table_lookup(earlier, place);

	if (first && spec->type != OPTION_TEXTS && strcmp(first, text) != 0)
		return nrm_error_new("%s is given twice, as '%s' and as '%s'; give it once", option,
				     first, text);
	g_hash_table_insert(earlier, place, (char *)text);
	return NULL;
}

/* Moves *next past the option and its values. */
static struct nrm_error *parse_option(const char *command, const struct option_spec *const *tables,
				      GHashTable *earlier, char ***next)
{
	const char *word = *(*next)++;
	const char *name = word + (word[1] == '-' ? 2 : 1);
	const char *name_end = strchrnul(name, '=');
	const char *attached = *name_end ? name_end + 1 : NULL;
	const struct option_spec *spec = find_option(tables, name, name_end - name);
	g_autofree char *option = g_strndup(word, name_end - word);

	if (!spec)
		return nrm_error_new("unknown option %s; '%s --help' lists the options", option,
				     command);
	if (spec->given)
		*spec->given = true;
	if (spec->type == OPTION_FLAG) {
		if (attached)
			return nrm_error_new("%s takes no value; leave out '=%s'", option,
					     attached);
		*(bool *)spec->value = true;
		return NULL;
	}
	if (spec->type == OPTION_OPTIONAL_TEXT && !attached && (!**next || ***next == '-'))
		return NULL;
	for (unsigned int i = 0; i < (spec->type == OPTION_COUNT_PAIR ? 2U : 1U); i++) {
		const char *text = i == 0 && attached ? attached : **next;

		if (!text)
			return nrm_error_new("%s lacks its value; write %s %s", option, option,
					     spec->argument);
		if (text != attached)
			(*next)++;
		NRM_TRY(refuse_second_value(earlier, spec, option, i, text));
		NRM_TRY(store_value(spec, option, i, text));
	}
	return NULL;
}

struct nrm_error *options_parse(const char *command, const struct option_spec *const *tables,
				enum option_order order, char **words)
{
	g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);
	char **kept = words;

	while (*words) {
		if (!strcmp(*words, "--")) {
			words++;
			break;
		}
		if ((*words)[0] == '-' && (*words)[1])
			NRM_TRY(parse_option(command, tables, earlier, &words));
		else if (order == OPTIONS_FIRST)
			break;
		else
			*kept++ = *words++;
	}
	while (*words)
		*kept++ = *words++;
	*kept = NULL;
	return NULL;
}

void options_print(FILE *out, const struct option_spec *table, const char *dashes)
{
	for (const struct option_spec *spec = table; spec->name; spec++) {
		g_autofree char *usage =
			g_strdup_printf("%s%s %s", spec->name[1] ? dashes : "-", spec->name,
					spec->argument ? spec->argument : "");

		fprintf(out, "  %-24s %s\n", usage, spec->help);
	}
}
