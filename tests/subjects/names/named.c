// SPDX-License-Identifier: MIT
/* Calls three functions, and leaves a file to show that it ran. */
#include <stdio.h>

volatile int sink;

__attribute__((noipa)) static void one(void)
{
	sink = 1;
}

__attribute__((noipa)) static void two(void)
{
	sink = 2;
}

__attribute__((noipa)) void __matrix_MOD_rowsum(void)
{
	sink = 3;
}

int main(void)
{
	one();
	__matrix_MOD_rowsum();
	two();
	one();
	return !fopen("ran", "w");
}
