// SPDX-License-Identifier: MIT
/* Calls append(), which nearly always takes a few instructions, 100,000 times. */
#include "../hard/hard.h"

#define CALLS 100000

static int *values;
static size_t used, room;

static NOT_INLINED void append(int value)
{
	if (used == room) {
		room = room ? 2 * room : 1 << 16;
		values = reallocarray(values, room, sizeof(*values));
		REQUIRE(values);
	}
	values[used++] = value;
}

int main(void)
{
	for (int i = 0; i < CALLS; i++)
		append(i);
	return values[CALLS - 1] != CALLS - 1;
}
