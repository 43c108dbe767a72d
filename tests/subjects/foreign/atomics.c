/* SPDX-License-Identifier: MIT */
/* Sequences of larx or ldxr, which no step may break. Exits with the number that failed. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))
#define PAGE 65536
#define ROUNDS 100

static _Alignas(PAGE) union {
	char page[PAGE];
	struct {
		long counter;
		uint8_t bytes[4];
		uint16_t halves[2];
	};
} shared;

NAMED int widths(void)
{
	__atomic_fetch_add(&shared.bytes[1], 0xff, __ATOMIC_SEQ_CST);
	__atomic_fetch_add(&shared.bytes[1], 3, __ATOMIC_SEQ_CST);
	__atomic_fetch_or(&shared.halves[1], 0x8001, __ATOMIC_SEQ_CST);
	return !shared.bytes[0] && shared.bytes[1] == 2 && !shared.bytes[2] && !shared.halves[0] &&
	       shared.halves[1] == 0x8001 && !__sync_bool_compare_and_swap(&shared.counter, 1, 2);
}

/* Pops a list in the way that relies on the reservation, not on the head's value alone. */
NAMED int pop(void)
{
	static void *second, *first = &second, *head = &first;

#ifdef __aarch64__
	__asm__ volatile("1: ldxr x9, [%0]; ldr x10, [x9]; stxr w9, x10, [%0]; cbnz w9, 1b"
			 :
			 : "r"(&head)
			 : "x9", "x10", "memory");
#else
	__asm__ volatile("1: ldarx 9,0,%0; ld 10,0(9); stdcx. 10,0,%0; bne- 1b"
			 :
			 : "r"(&head)
			 : "r9", "r10", "cr0", "memory");
#endif
	return head == &second;
}

NAMED void *count(void *unused)
{
	for (int i = 0; i < ROUNDS; i++)
		__atomic_fetch_add(&shared.counter, 1, __ATOMIC_RELAXED);
	return NULL;
}

NAMED int contended(void)
{
	pthread_t other;

	pthread_create(&other, NULL, count, NULL);
	count(NULL);
	pthread_join(other, NULL);
	return shared.counter == 2 * ROUNDS;
}

/* The child's first store to the page is a conditional one. */
NAMED int after_fork(void)
{
	int status;

	if (!fork())
		_exit(__atomic_add_fetch(&shared.counter, 1, __ATOMIC_RELAXED) != 2 * ROUNDS + 1);
	wait(&status);
	return status == 0;
}

static void allow_writes(int signal)
{
	mprotect(&shared, PAGE, PROT_READ | PROT_WRITE);
}

NAMED int write_protected(void)
{
	signal(SIGSEGV, allow_writes);
	mprotect(&shared, PAGE, PROT_READ);
	return __atomic_add_fetch(&shared.counter, 1, __ATOMIC_RELAXED) == 2 * ROUNDS + 1;
}

NAMED int sequences(void)
{
	return !widths()	    ? 1
	       : !pop()		    ? 2
	       : !contended()	    ? 3
	       : !after_fork()	    ? 4
	       : !write_protected() ? 5
				    : 0;
}

int main(void)
{
	return sequences();
}
