// SPDX-License-Identifier: MIT
/*
 * Three small programs, chosen by KERNEL. They use no library and hardly any stack, so that they
 * run the same instructions on the same addresses under Valgrind.
 */
#include <stdint.h>
#include <sys/syscall.h>

#ifndef KERNEL
#define KERNEL 0
#define SCALE 1
#endif
#define WORDS (SCALE << 10)

static uint32_t keys[WORDS], spare[WORDS];
static uint64_t state = 1;

static uint32_t next_random(void)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return state >> 33;
}

static void merge_sort(void)
{
	uint32_t *from = keys, *to = spare, *swap;

	for (long run = 1; run < WORDS; run *= 2, swap = from, from = to, to = swap) {
		for (long start = 0; start < WORDS; start += 2 * run) {
			long a = start, b = start + run, at = start;

			while (at < start + 2 * run) {
				if (b == start + 2 * run || (a < start + run && from[a] < from[b]))
					*(volatile uint32_t *)&to[at++] = from[a++];
				else
					to[at++] = from[b++];
			}
		}
	}
}

/* Some of its accesses lie in two lines. */
static void scatter(void)
{
	typedef uint64_t __attribute__((aligned(1), may_alias)) unaligned;

	for (long i = 0; i < 8 * WORDS; i++) {
		*(unaligned *)((char *)spare + next_random() % (sizeof(spare) - 8)) += i;
		keys[next_random() % (WORDS / 16)] = i;
	}
}

/* 64 KiB of code, which is more than an instruction cache holds, among transposing copies. */
static void transpose(void)
{
	for (long row = 0; row < SCALE; row++) {
		__asm__ volatile(".rept 9362; nopl 0x12345678(%rax); .endr");
		for (long column = 0; column < 1024; column++)
			spare[column * SCALE + row] = keys[row * 1024 + column];
	}
}

__attribute__((force_align_arg_pointer)) void _start(void)
{
	static void (*const volatile kernels[])(void) = { merge_sort, scatter, transpose };

	for (long i = 0; i < WORDS; i++)
		keys[i] = next_random();
	kernels[KERNEL]();
	__asm__ volatile("syscall" : : "a"(SYS_exit), "D"(0));
}
