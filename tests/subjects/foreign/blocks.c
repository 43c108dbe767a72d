// SPDX-License-Identifier: MIT
/* Fills and copies with Armv8.8's instructions for that, and prints the address of its data. */
#include <stdio.h>

static char data[10000];

int main(void)
{
	__asm__ volatile("add x0, %0, #3; mov x1, #9000\n"
			 "setp [x0]!, x1!, xzr; setm [x0]!, x1!, xzr; sete [x0]!, x1!, xzr\n"
			 "add x0, %0, #100; add x1, %0, #5; mov x2, #6000\n"
			 "cpyp [x0]!, [x1]!, x2!; cpym [x0]!, [x1]!, x2!; cpye [x0]!, [x1]!, x2!"
			 :
			 : "r"(data)
			 : "x0", "x1", "x2", "cc", "memory");
	printf("%p\n", (void *)data);
	return 0;
}
