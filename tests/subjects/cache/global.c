// SPDX-License-Identifier: MIT
/* Prints its pid, the address of a variable that it writes, and a constant of its code. */
#include <stdio.h>
#include <unistd.h>

static volatile long variable[2];

static __attribute__((noipa)) int write_variable(long index)
{
	variable[0] = 1;
	variable[index] = 2;
	return 0x600d1dea;
}

int main(void)
{
	printf("%d %p %p %x\n", getpid(), (void *)write_variable, (void *)variable,
	       write_variable(1));
	return 0;
}
