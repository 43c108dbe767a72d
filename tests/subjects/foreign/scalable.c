// SPDX-License-Identifier: MIT
/* Runs each form of SVE access once, and prints the vector length and a line for each. */
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/*
 * x0 is the data and x1 lies 3 bytes before a page that is not mapped. Of their lanes, p1 has 3
 * bytes, p2 has 2 words, p3 has 2 doublewords, and p4 has the first and the third word. It
 * returns how many bytes it got from x1, since the emulator may stop after the first.
 */
long accesses(char *data, char *edge);
__asm__(".type accesses, %function\n"
	"accesses:\n"
	"ptrue p0.b; ptrue p1.b, vl3; ptrue p2.s, vl2; ptrue p3.d, vl2; pfalse p5.b\n"
	"index z4.s, #0, #1; and z4.s, z4.s, #1; ptrue p4.s, vl4; cmpeq p4.s, p4/z, z4.s, #0\n"
	"index z1.s, #-1, #5; index z2.d, #2, #7; index z3.d, x0, #9; mov x2, #5\n"
	"ld1b z8.b, p0/z, [x0, #1, mul vl]\n"
	"ld1sh z8.s, p2/z, [x0, x2, lsl #1]\n"
	"ld1b z8.d, p3/z, [x0, #-2, mul vl]\n"
	"ld1w z8.s, p4/z, [x0]\n"
	"ld1w z8.s, p5/z, [x0]\n"
	"ld3w {z8.s-z10.s}, p2/z, [x0, #3, mul vl]\n"
	"ld1rsb z8.s, p2/z, [x0, #7]\n"
	"ld1rqw z8.s, p0/z, [x0, #-32]\n"
	"ldr z8, [x0, #-1, mul vl]\n"
	"str p1, [x0, #9, mul vl]\n"
	"st1b z8.b, p1, [x0, x2]\n"
	"st1h z8.d, p3, [x0, #1, mul vl]\n"
	"st2d {z8.d, z9.d}, p3, [x0, x2, lsl #3]\n"
	"st1w z8.s, p2, [x0, z1.s, sxtw #2]\n"
	"st1d z8.d, p3, [x0, z2.d]\n"
	"st1h z8.d, p3, [z3.d, #6]\n"
	"stnt1b z8.d, p3, [z3.d, x2]\n"
	"ld1w z8.d, p3/z, [z3.d, #8]\n"
	"ldnt1b z8.d, p3/z, [z3.d, x2]\n"
	"ld1d z8.d, p3/z, [x0, z2.d, lsl #3]\n"
	"ld1h z1.s, p2/z, [x0, z1.s, sxtw]\n"
	"prfw pldl1keep, p0, [x0]\n"
	"setffr; ldff1b z8.b, p0/z, [x1]\n"
	"rdffr p0.b; cntp x0, p0, p0.b\n"
	"ret\n"
	".size accesses, . - accesses");

static char storage[4096];
static char *const data = storage + 1024;

/* An offset of 0 for the second means that there is none. */
static void expect(char kind, long size, long first, long second)
{
	printf("%c:%lx:%ld", kind, (uintptr_t)(data + first), size);
	if (second)
		printf(" %c:%lx:%ld", kind, (uintptr_t)(data + second), size);
	putchar('\n');
}

int main(void)
{
	long page = getpagesize(), length, loaded;
	char *pages = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	munmap(pages + page, page);
	loaded = accesses(data, pages + page - 3);
	__asm__("rdvl %0, #1" : "=r"(length));
	printf("%ld\n", length);
	expect('r', length, length, 0);
	expect('r', 4, 10, 0);
	expect('r', 2, -2 * length / 8, 0);
	expect('r', 4, 0, 8);
	putchar('\n');
	expect('r', 24, 3 * length, 0);
	expect('r', 1, 7, 0);
	expect('r', 16, -32, 0);
	expect('r', length, -length, 0);
	expect('w', length / 8, 9 * length / 8, 0);
	expect('w', 3, 5, 0);
	expect('w', 4, length / 4, 0);
	expect('w', 32, 40, 0);
	expect('w', 4, -4, 16);
	expect('w', 8, 2, 9);
	expect('w', 2, 6, 15);
	expect('w', 1, 5, 14);
	expect('r', 4, 8, 17);
	expect('r', 1, 5, 14);
	expect('r', 8, 16, 72);
	expect('r', 2, -1, 4);
	putchar('\n');
	expect('r', loaded, pages + page - 3 - data, 0);
	return 0;
}
