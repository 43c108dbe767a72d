// SPDX-License-Identifier: MIT
/* For each line of its input, calls a function and prints the result. */
#include <stdio.h>

static __attribute__((noipa)) int twice(int value)
{
	return 2 * value;
}

int main(void)
{
	char line[16];

	for (int i = 1; fgets(line, sizeof(line), stdin); i++) {
		printf("%d\n", twice(i));
		fflush(stdout);
	}
	return 0;
}
