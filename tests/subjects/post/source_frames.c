// SPDX-License-Identifier: GPL-3.0-or-later
/* source_frames BINARY [OLD=NEW]: the frames of each hex address on standard input. */
#include <stdio.h>

#include "post/code/source.h"

int main(int argc, char **argv)
{
	g_autoptr(GPtrArray) maps = g_ptr_array_new();
	const struct nrm_module module = { .path = argv[1], .build_id = "" };
	struct source_frame frames[SOURCE_MAX_FRAMES];
	char line[64];

	if (argc > 2)
		g_ptr_array_add(maps, argv[2]);

	struct sources *sources =
		sources_new(&(struct replay_settings){ .source_maps = maps }, NULL);

	while (fgets(line, sizeof(line), stdin)) {
		unsigned int count =
			source_frames(sources, &module, strtoull(line, NULL, 16), frames);

		for (unsigned int i = 0; i < count; i++)
			printf("%s %s:%u\n", frames[i].function ? frames[i].function : "?",
			       frames[i].file, frames[i].line);
	}
	sources_free(sources);
	return 0;
}
