// SPDX-License-Identifier: MIT
/* The branch in probe() is never taken: the load after it faults, and the handler jumps away. */
#include <setjmp.h>
#include <signal.h>

#define PROBES 100

static sigjmp_buf way_out;

static void jump_out(int number)
{
	siglongjmp(way_out, number);
}

int probe(const int *address, int skip);
__asm__(".text\n"
	".type probe, @function\n"
	"probe:	test %esi, %esi\n"
	"	jne 1f\n"
	"	mov (%rdi), %eax\n"
	"1:	ret\n"
	".size probe, . - probe");

int main(void)
{
	signal(SIGSEGV, jump_out);
	for (volatile int i = 0; i < PROBES; i++)
		if (!sigsetjmp(way_out, 1))
			probe(0, 0);
	return 0;
}
