// SPDX-License-Identifier: MIT
/* Built twice, with different values of NUMBER, into libraries of the same layout. */
#ifndef NUMBER
#define NUMBER 0
#endif
#define JOIN(a, b) a##b
#define NAME(number) JOIN(plugin_, number)

int NAME(NUMBER)(void);

int NAME(NUMBER)(void)
{
	return NUMBER;
}
