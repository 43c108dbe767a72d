// SPDX-License-Identifier: MIT
/* moved_text WAY ROUNDS: puts a copy of its code in anonymous memory, as is done for huge pages. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE 4096

__attribute__((noipa, aligned(PAGE), section("moved"))) void hot(long rounds)
{
	while (rounds--)
		asm volatile("");
}

int main(int count, char **words)
{
	char *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (count != 3)
		return 2;
	memcpy(copy, hot, PAGE);
	if (!strcmp(words[1], "remap")) {
		mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, hot);
	} else {
		memcpy(mmap(hot, PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
		       copy, PAGE);
	}
	mprotect(hot, PAGE, PROT_READ | PROT_EXEC);
	hot(strtol(words[2], NULL, 10));
	return 0;
}

/* Nothing else may share the page. */
asm(".section moved, \"ax\"; .subsection 1; .balign 4096; .text");
