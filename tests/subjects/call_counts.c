// SPDX-License-Identifier: MIT
/* A fixed call pattern: 10 × (3 leaves through `left`, 1 through `right`), and a recursion. */
#include <stdatomic.h>
#include <string.h>

static volatile unsigned int sink, divisor = 7;
static atomic_uint shared;
static char text[] = "measure me";

static inline __attribute__((always_inline)) unsigned int scramble(unsigned int value)
{
	return value / divisor; /* the inlined line */
}

__attribute__((noinline)) void leaf(void)
{
	sink = scramble(sink);
	shared++;
}

__attribute__((noinline)) void left(int count)
{
	while (count--)
		leaf();
	sink++;
}

__attribute__((noinline)) void right(void)
{
	leaf();
	sink += strlen(text + sink % 2);
}

__attribute__((noinline)) void descend(int depth) // NOLINT(misc-no-recursion)
{
	if (depth)
		descend(depth - 1);
	sink++;
}

__attribute__((noinline)) void work(void)
{
	for (int i = 0; i < 10; i++) {
		left(3);
		right();
	}
	descend(4);
	sink++;
}

int main(void)
{
	work();
	return 0;
}
