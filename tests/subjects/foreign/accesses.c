/* SPDX-License-Identifier: MIT */
/* Deterministic: every way of addressing memory on POWER10 and A64, and the C library's own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Alignas(512) char area[8192];
static long counter;

#ifdef __powerpc64__
__attribute__((noinline)) static void special(char *at)
{
	__asm__ volatile(
		".machine push; .machine power10\n"
		"li 9,23; dcbz %0,9; lvx 0,%0,9; stvewx 0,%0,9; lxvd2x 0,%0,9\n"
		"sldi 10,9,56; lxvl 0,%0,10; li 10,5; sldi 10,10,56; stxvl 0,%0,10\n"
		"li 10,0; lxvl 0,%0,10; lxvp 2,32(%0); lq 10,16(%0); ldbrx 10,%0,9\n"
		"pld 10,4660(%0); pstw 10,100(%0); plwz 10,4(0),1; mr 11,%0; stdu 9,8(11)\n"
		/* Without a reservation, and with one whose sequence leaves early. */
		"stdcx. 9,0,%0; lwarx 10,0,%0; cmpw 10,10; beq 1f; stwcx. 10,0,%0; nop\n"
		"1: .rept 300; lbz 10,1(%0); .endr; dcbz 0,%0\n"
		".machine pop"
		:
		: "b"(at)
		: "r9", "r10", "r11", "v0", "fr0", "fr2", "fr3", "cr0", "memory");
}
#else
__attribute__((noinline)) static void special(char *at)
{
	__asm__ volatile(
		".arch armv8.1-a\n"
		"mov x9, #3; ldr x10, [%0, x9, lsl #3]; ldp q0, q1, [%0, #32]\n"
		"mov x11, %0; stp x9, x10, [x11, #16]!; ldrh w10, [x11], #2; ldr x10, .\n"
		"ld4 {v0.4s-v3.4s}, [%0]; st1 {v0.b}[3], [%0]; ldadd x9, x10, [%0]\n"
		"cas x9, x10, [%0]; stxr w10, x9, [%0]; ldxr x9, [%0]; stxr w10, x9, [%0]\n"
		".rept 300; ldrb w10, [%0, #1]; .endr; dc zva, %0\n"
		:
		: "r"(at)
		: "x9", "x10", "x11", "v0", "v1", "v2", "v3", "memory");
}
#endif

static int compare(const void *left, const void *right)
{
	return *(const char *)left - *(const char *)right;
}

static volatile size_t sizes[] = { 0, 3, 17, 100, 3000 };

__attribute__((noinline)) long work(void)
{
	special(area + 512);
	for (unsigned int i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
		memset(area + i, 0, sizes[i]);
		memmove(area + 4096, area + 1, sizes[i]);
		__atomic_fetch_add(&counter, strlen(area), __ATOMIC_SEQ_CST);
	}
	for (int i = 0; i < 20; i++)
		area[i] = (char)(i * 37);
	qsort(area, 20, 1, compare);
	return counter + area[7];
}

int main(void)
{
	printf("%ld\n", work());
	return 3;
}
