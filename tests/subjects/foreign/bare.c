/* SPDX-License-Identifier: MIT */
/* For ppc64le without the C library: so short that it can be stepped whole through the kernel. */
#include <asm/unistd.h>

static char text[8] = "hello\n";
static char fresh[1 << 17];

static long call(long number, long first, long second, long third)
{
	register long r0 __asm__("r0") = number, r3 __asm__("r3") = first;
	register long r4 __asm__("r4") = second, r5 __asm__("r5") = third;

	__asm__ volatile("sc"
			 : "+r"(r0), "+r"(r3), "+r"(r4), "+r"(r5)
			 :
			 : "r6", "r7", "r8", "r9", "r10", "r11", "r12", "ctr", "xer", "cr0",
			   "memory");
	return r3;
}

void _start(void)
{
	static const long pause[2] = { 0, 20000000 };

	for (int i = 0; i < 4; i++)
		call(__NR_getppid, 0, 0, 0);
	call(__NR_write, 1, (long)text, 6);
	*(volatile char *)&fresh[sizeof(fresh) - 1] = 1;
	call(__NR_nanosleep, (long)pause, 0, 0);
	call(__NR_exit_group, 7, 0, 0);
}
