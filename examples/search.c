// SPDX-License-Identifier: MIT
/*
 * An ordinary program, to trace from outside:
 *
 *	cc -O1 -g examples/search.c -o search
 *	swtrace run --function search -- ./search
 *	post -list
 */
#include <stdio.h>

#define COUNT 4096

static int squares[COUNT];

static __attribute__((noinline)) int search(int wanted)
{
	int low = 0, high = COUNT;

	while (low < high) {
		int middle = (low + high) / 2;

		if (squares[middle] < wanted)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int main(void)
{
	long sum = 0;

	for (int i = 0; i < COUNT; i++)
		squares[i] = i * i;
	for (int i = 0; i < 100; i++)
		sum += search(i * 100003);
	printf("the roots add up to %ld\n", sum);
	return 0;
}
