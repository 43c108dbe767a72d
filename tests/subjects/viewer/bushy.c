// SPDX-License-Identifier: MIT
/* bushy DEPTH [ROUNDS]: each of 2^DEPTH calls has a stack of its own. */
#include <stdlib.h>

#define TABLE_SIZE (1 << 16)

static volatile unsigned int table[TABLE_SIZE];

static void right(int depth, unsigned int path);

__attribute__((noinline)) static void left(int depth, unsigned int path)
{
	table[path % TABLE_SIZE]++;
	if (depth) {
		left(depth - 1, 2 * path);
		right(depth - 1, 2 * path + 1);
	}
}

__attribute__((noinline)) static void right(int depth, unsigned int path)
{
	for (unsigned int i = 0; i < 8; i++)
		table[(path + 64 * i) % TABLE_SIZE] ^= i;
	if (depth) {
		right(depth - 1, 2 * path + 1);
		left(depth - 1, 2 * path);
	}
}

int main(int argc, char **argv)
{
	for (int rounds = argc > 2 ? atoi(argv[2]) : 1; rounds; rounds--)
		left(atoi(argv[1]), 1);
	return 0;
}
