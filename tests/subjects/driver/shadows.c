// SPDX-License-Identifier: MIT
/* No debug trap comes after a move to ss, so the pushf that follows it runs unannounced. */
#include "../hard/hard.h"

ASSEMBLY(shadowed, "mov %ss, %eax; mov %eax, %ss; pushf; pop %rax; mov $0x1234, %ecx; ret");

int main(void)
{
	printf("trap flag %d\n", !!(shadowed(0, 0, 0) & TRAP_FLAG));
	return 0;
}
