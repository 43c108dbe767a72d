// SPDX-License-Identifier: MIT
/* An interpreter whose branches, calls and returns mostly go one way. It has its own stack. */
#include <stdint.h>

#define CELLS 256
#define ARITHMETIC_FLAGS 0x8d5
#define STEP static __attribute__((noipa)) uint64_t

static uint64_t cells[CELLS];
char stack[16384] __attribute__((aligned(16)));

STEP mix(uint64_t value)
{
	return value * 6364136223846793005U + 1442695040888963407U;
}

STEP load(uint64_t value)
{
	return mix(value) + cells[value >> 56];
}

/* The flags live across stores, where a fragment of writable code ends. */
STEP store(uint64_t value)
{
	uint64_t flags;

	__asm__("add %1, %1; mov %1, %2; mov %1, %2; mov %1, %2; pushf; pop %0"
		: "=r"(flags), "+r"(value), "=m"(cells[value >> 40 & (CELLS - 1)]));
	return mix(value + (flags & ARITHMETIC_FLAGS));
}

STEP scan(uint64_t value)
{
	for (uint64_t i = value >> 59; i > 0; i--)
		value += cells[i] & 1 ? cells[i + 1] : i;
	return value;
}

STEP copy(uint64_t value)
{
	void *to = cells, *from = cells + CELLS / 2;
	uint64_t count = value >> 57;

	__asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
	return load(value);
}

__attribute__((used)) static void interpret(void)
{
	static uint64_t (*const steps[16])(uint64_t) = { store, scan, copy, [3 ... 15] = load };
	uint64_t value = 1;

	for (int i = 0; i < 1000000; i++) {
		value = steps[value >> 32 & 15](mix(value));
		if ((value >> 20 & 7) == 0)
			value = store(value);
	}
}

__asm__(".globl _start\n"
	"_start: lea stack+16384(%rip), %rsp\n"
	"call interpret\n"
	"mov $60, %eax\n"
	"xor %edi, %edi\n"
	"syscall");
