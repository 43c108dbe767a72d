// SPDX-License-Identifier: MIT
/* Ordinary compiled code with no C library and its own stack, so that every address repeats. */
#include <stddef.h>
#include <stdint.h>

#define COUNT 64

struct node {
	struct node *next;
	char name[200];
	double weight;
};

char stack[1 << 16] __attribute__((aligned(16)));
static uint32_t numbers[COUNT];
static struct node nodes[8];
static uint64_t hash;

__asm__(".text; .globl _start; .type _start, @function; _start: lea stack+65536(%rip), %rsp; call work;"
	"mov $60, %eax; xor %edi, %edi; syscall; .size _start, . - _start");

static void sort(uint32_t *values, int count) /* NOLINT(misc-no-recursion) */
{
	int low = 0;

	if (count < 2)
		return;
	for (int i = 0; i < count; i++) {
		uint32_t value = values[i];

		if (value <= values[count - 1]) {
			values[i] = values[low];
			values[low++] = value;
		}
	}
	sort(values, low - 1);
	sort(values + low, count - low);
}

static __attribute__((noinline)) uint64_t interpret(uint32_t operation, uint64_t value)
{
	switch (operation % 7) {
	case 0:
		return value * 31;
	case 1:
		return value / (operation | 1);
	case 2:
		return value ^ numbers[value % COUNT];
	case 3:
		return __atomic_add_fetch(&hash, value, __ATOMIC_SEQ_CST);
	case 4:
		return value << 7 | value >> 57;
	case 5:
		return ((uint8_t *)numbers)[operation % sizeof(numbers)] + value;
	default:
		return ~value;
	}
}

void work(void);

void work(void)
{
	uint64_t (*volatile step)(uint32_t, uint64_t) = interpret;
	long call = 1;

	for (uint32_t i = 0, seed = 1; i < COUNT; i++)
		numbers[i] = seed = seed * 1103515245 + 12345;
	sort(numbers, COUNT);
	for (int i = 0; i < COUNT; i++)
		hash = step(numbers[i], hash + i);
	for (int i = 1; i < 8; i++) {
		nodes[i] = nodes[i - 1];
		nodes[i].next = &nodes[i - 1];
		nodes[i].weight += numbers[i] * 0.5;
	}
	for (const struct node *node = &nodes[7]; node; node = node->next)
		hash += (uint64_t)node->weight;
	__asm__ volatile("syscall"
			 : "+a"(call)
			 : "D"(1), "S"(&hash), "d"(sizeof(hash))
			 : "rcx", "r11", "memory");
}
