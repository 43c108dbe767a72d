// SPDX-License-Identifier: MIT
/* Adds up the columns of a matrix, slowly. docs/slow.md finds out why; -DFIXED builds the fix. */
#include <stdio.h>

#define SIDE 2048

static int matrix[SIDE][SIDE];
static long sums[SIDE];

__attribute__((noinline)) static void sum_columns(void)
{
#ifndef FIXED
	for (int column = 0; column < SIDE; column++)
		for (int row = 0; row < SIDE; row++)
			sums[column] += matrix[row][column];
#else
	for (int row = 0; row < SIDE; row++)
		for (int column = 0; column < SIDE; column++)
			sums[column] += matrix[row][column];
#endif
}

int main(void)
{
	for (int row = 0; row < SIDE; row++)
		for (int column = 0; column < SIDE; column++)
			matrix[row][column] = row ^ column;
	sum_columns();
	printf("%ld\n", sums[1]);
	return 0;
}
