/* SPDX-License-Identifier: MIT */
/* Formats, sorts and hashes as many words as its argument says, mostly in the C library. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORD_BYTES 24

int main(int argc, char **argv)
{
	size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 1000;
	char *words = calloc(count, WORD_BYTES);
	unsigned long state = 1, hash = 0;

	for (size_t i = 0; i < count; i++) {
		state = state * 6364136223846793005UL + 1442695040888963407UL;
		snprintf(words + i * WORD_BYTES, WORD_BYTES, "%lu", state >> 20);
	}
	qsort(words, count, WORD_BYTES, (int (*)(const void *, const void *))strcmp);
	for (size_t i = 0; i < count * WORD_BYTES; i++)
		hash = hash * 31 + words[i];
	printf("%lx\n", hash);
	free(words);
	return 0;
}
