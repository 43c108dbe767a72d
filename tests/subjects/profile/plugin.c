/* SPDX-License-Identifier: MIT */
/* A library whose busy function is named by -DINNER. */
#include "spin.h"

#ifndef INNER
#define INNER inner
#endif

FUNCTION static long INNER(long milliseconds)
{
	return spin(milliseconds);
}

long work(long milliseconds)
{
	long used = INNER(milliseconds);

	NO_TAIL_CALL();
	return used;
}
