/* SPDX-License-Identifier: MIT */
#include <perfutil.h>

static volatile int value;

__attribute__((noipa)) void traced(void)
{
	value++;
}

__attribute__((noipa)) void untraced(void)
{
	value--;
}

int main(void)
{
	for (int i = 0; i < 3; i++) {
		untraced();
		if (ITrace_On_CurPID())
			return 1;
		traced();
		if (ITrace_Off())
			return 2;
	}
	untraced();
	return 0;
}
