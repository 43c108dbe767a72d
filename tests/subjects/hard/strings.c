// SPDX-License-Identifier: MIT
/* Repeated string instructions. */
#include "hard.h"

char source[10000], target[10000];

ASSEMBLY(copy_up, "mov %rdx, %rcx; rep movsb; ret");
ASSEMBLY(copy_down, "mov %rdx, %rcx; std; rep movsq; cld; ret");
ASSEMBLY(find_zero, "mov %rdx, %rcx; xor %eax, %eax; repne scasb; mov %rcx, %rax; ret");
ASSEMBLY(compare, "mov %rdx, %rcx; repe cmpsb; mov %rcx, %rax; ret");

static void repeat(void)
{
	source[0] = source[1] = source[2] = 'x';
	copy_up((long)target, (long)source, 0);
	copy_up((long)target, (long)source, sizeof(source));
	copy_down((long)target + 72, (long)source + 72, 10);
	printf("%s %ld", target, find_zero((long)source, 0, 100));
	target[20] = 1;
	printf(" %ld\n", compare((long)target, (long)source, 100));
}

static char *pages;

static void unprotect(int number __attribute__((unused)), siginfo_t *info, void *context)
{
	printf("fault at %td with %lld left\n", (char *)info->si_addr - pages,
	       REGISTER(context, RCX));
	mprotect(pages + PAGE, PAGE, PROT_READ | PROT_WRITE);
}

static void fault_halfway(void)
{
	pages = map_pages(2, PROT_READ | PROT_WRITE);
	mprotect(pages + PAGE, PAGE, PROT_NONE);
	handle(SIGSEGV, unprotect, 0);
	copy_up((long)pages + PAGE - 16, (long)source, 24);
}

MODES({ "repeat", repeat }, { "fault", fault_halfway })
