// SPDX-License-Identifier: MIT
/* Calls that are inlined two deep, with work of their own and a real call in the innermost. */
#include <stdlib.h>

#define INLINED static inline __attribute__((always_inline))

static volatile long sink;

__attribute__((noipa)) void mark(void)
{
	sink++;
}

INLINED void inner(long rounds)
{
	for (long i = 0; i < rounds; i++)
		sink += i; /* hot */
	mark();
}

INLINED void outer(long rounds)
{
	inner(rounds);
	sink--;
}

__attribute__((noipa)) void holder(long rounds)
{
	outer(rounds); /* calls outer */
	mark();
	sink++;
}

int main(int argc, char **argv)
{
	holder(argc > 1 ? atol(argv[1]) : 1000);
	return 0;
}
