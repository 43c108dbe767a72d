// SPDX-License-Identifier: MIT
/* Ordinary work with every kind of branch: sorts COUNT numbers and formats the middle one. */
#include <stdio.h>
#include <stdlib.h>

#define COUNT 100

static int numbers[COUNT];

static int compare(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

int main(void)
{
	char text[32];

	for (unsigned int i = 0; i < COUNT; i++)
		numbers[i] = (int)(i * 2654435761U >> 8);
	qsort(numbers, COUNT, sizeof(numbers[0]), compare);
	return snprintf(text, sizeof(text), "%d %g", numbers[COUNT / 2], 0.5) < 0;
}
