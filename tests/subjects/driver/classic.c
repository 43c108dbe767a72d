// SPDX-License-Identifier: MIT
#include "../hard/hard.h"

#include <perfutil.h>

static NOT_INLINED void inside(void)
{
	syscall(SYS_getppid);
}

static NOT_INLINED void outside(void)
{
	syscall(SYS_gettid);
}

int main(void)
{
	REQUIRE(IsDeviceDriverInstalled());
	for (int round = 0; round < 2; round++) {
		outside();
		REQUIRE(!ITrace_On_CurPID());
		inside();
		REQUIRE(!ITrace_Off());
	}
	outside();
	return 0;
}
