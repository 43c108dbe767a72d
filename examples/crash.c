// SPDX-License-Identifier: MIT
/* Crashes in one function, on a pointer that another cleared earlier. `post -crash` finds both. */
#include <stdio.h>

struct account {
	long balance;
};

static struct account savings = { 100 };
static struct account *accounts[] = { &savings, &savings };

__attribute__((noinline)) static void close_account(int number)
{
	accounts[number] = NULL;
}

__attribute__((noinline)) static long total(int count)
{
	long sum = 0;

	for (int i = 0; i < count; i++)
		sum += accounts[i]->balance;
	return sum;
}

int main(void)
{
	close_account(1);
	printf("%ld\n", total(2));
	return 0;
}
