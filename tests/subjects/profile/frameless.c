// SPDX-License-Identifier: MIT
/* frameless WAY: stacks that have no unwind rules, or a page that was never touched. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define FUNCTION __attribute__((noipa))
#define PAGE 4096
#define AFTER_CALL asm volatile("")

static int keeps_going(void)
{
	return clock() < CLOCKS_PER_SEC / 4;
}

FUNCTION static void hot(void)
{
	for (long i = 0; i < 1000000; i++)
		asm volatile("");
}

/* The page after it is data. */
static char *generate(const char *code, size_t size)
{
	char *page =
		mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, size);
	mprotect(page, PAGE, PROT_READ | PROT_EXEC);
	return page;
}

/* As CPython's: sub $8,%rsp; call *%rdi; add $8,%rsp; ret */
FUNCTION static void trampoline(void)
{
	char *code = generate("\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3", 11);

	while (keeps_going())
		((void (*)(void (*)(void)))code)(hot);
}

FUNCTION static void *own_return_address(void)
{
	return __builtin_return_address(0);
}

FUNCTION static void *innocent(void)
{
	void *(*volatile pointer)(void) = own_return_address;
	void *address = pointer();

	AFTER_CALL;
	return address;
}

/*
 * The top of the stack holds what looks like a return address: the end of the generated code, or
 * a real one. push %rbp; mov %rsp,%rbp; push %rsi; dec %rdi; jnz back; leave; ret
 */
FUNCTION static void decoy(void)
{
	char *code = generate("\x55\x48\x89\xe5\x56\x48\xff\xcf\x75\xfb\xc9\xc3", 12);

	for (int i = 0; keeps_going(); i++)
		((void (*)(long, void *))code)(1000000, i % 2 ? code + PAGE : innocent());
}

FUNCTION static void untouched(void)
{
	volatile char unused[5 * PAGE];

	unused[0] = 1;
	while (keeps_going())
		hot();
	(void)unused[0];
}

FUNCTION static int compare(const void *left, const void *right)
{
	hot();
	return *(const int *)left - *(const int *)right;
}

FUNCTION static void *sort(void *unused)
{
	int numbers[] = { 3, 1, 2 };

	while (keeps_going())
		qsort(numbers, 3, sizeof(int), compare);
	return unused;
}

int main(int count, char **words)
{
	const char *way = words[count - 1];
	pthread_t thread;

	if (!strcmp(way, "trampoline"))
		trampoline();
	else if (!strcmp(way, "decoy"))
		decoy();
	else if (!strcmp(way, "untouched"))
		untouched();
	else if (!strcmp(way, "sort"))
		sort(NULL);
	else if (!pthread_create(&thread, NULL, sort, NULL))
		pthread_join(thread, NULL);
	return 0;
}
