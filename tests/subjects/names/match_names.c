// SPDX-License-Identifier: MIT
/* match_names FILE: prints each name that reports would show and --function would not take. */
#include <stdio.h>
#include <string.h>

#include "symbols/elf_image.h"

static void check(const char *linkage_name, bool with_parameters)
{
	g_autofree char *shown = name_demangle(linkage_name, with_parameters);
	g_autofree char *word = name_telling_word(shown);

	/* Without parameters, a piece of a function has the name of the whole. */
	if (!with_parameters && (strstr(linkage_name, ".cold") || strstr(linkage_name, ".part.")))
		return;
	if (!strstr(linkage_name, word) || !name_matches(linkage_name, shown))
		printf("%s is shown as %s\n", linkage_name, shown);
}

int main(int count, char **words)
{
	struct elf_image *image = elf_image_open(words[count - 1]);

	elf_image_load_symbols(image);
	for (size_t i = 0; i < image->aliases->len; i++) {
		check(symbols_get(image->aliases, i)->name, true);
		check(symbols_get(image->aliases, i)->name, false);
	}
	printf("%u names\n", image->aliases->len);
	elf_image_free(image);
	return 0;
}
