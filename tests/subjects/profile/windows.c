/* SPDX-License-Identifier: MIT */
/* Turns sampling on and off around its own work. */
#include <perfutil.h>

#include "spin.h"

#define WORK(name)                      \
	FUNCTION static void name(void) \
	{                               \
		spin(100 + __LINE__);   \
	}
WORK(before)
WORK(first_window)
WORK(between)
WORK(second_window)
WORK(after)

int main(void)
{
	int failed = 0;

	before();
	failed |= ITrace_On_CurPID();
	first_window();
	failed |= ITraceMark("half way");
	failed |= ITrace_Off();
	between();
	failed |= ITrace_On_CurPID();
	second_window();
	failed |= ITrace_Off();
	after();
	return failed != 0;
}
