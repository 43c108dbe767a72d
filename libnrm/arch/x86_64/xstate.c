/* SPDX-License-Identifier: MIT */
/* The layout of this processor's xsave areas. */
#include <cpuid.h>
#include <pthread.h>
#include <string.h>

#include "libnrm/isa/x86_64.h"

enum component {
	COMPONENT_X87,
	COMPONENT_SSE,
	COMPONENT_YMM_HIGH,
	COMPONENT_MASK = 5,
	COMPONENT_ZMM_HIGH,
	COMPONENT_ZMM_16,
	COMPONENT_COUNT = 63,
};

#define STATUS_OFFSET 2
#define MXCSR_OFFSET 24
#define X87_OFFSET 32
#define SSE_OFFSET 160
#define LEGACY_BYTES 512
#define HEADER_BYTES 64

static struct {
	uint64_t enabled;
	uint64_t aligned; /* Components that start on 64 bytes in the compact layout. */
	uint32_t offset[COMPONENT_COUNT];
	uint32_t size[COMPONENT_COUNT];
} layout = { .offset = { X87_OFFSET, SSE_OFFSET } };

static pthread_once_t layout_once = PTHREAD_ONCE_INIT;

static void ask_processor(void)
{
	unsigned int eax, ebx, ecx, edx;

	layout.enabled = 1 << COMPONENT_X87 | 1 << COMPONENT_SSE;
	if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE))
		return;
	__asm__("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
	layout.enabled = (uint64_t)edx << 32 | eax;
	for (unsigned int i = COMPONENT_YMM_HIGH; i < COMPONENT_COUNT; i++) {
		if (!(layout.enabled >> i & 1))
			continue;
		__cpuid_count(0xd, i, layout.size[i], layout.offset[i], ecx, edx);
		layout.aligned |= (uint64_t)(ecx >> 1 & 1) << i;
	}
}

uint32_t x86_xstate_size(uint64_t requested, bool compact)
{
	uint32_t size = LEGACY_BYTES + HEADER_BYTES;

	pthread_once(&layout_once, ask_processor);
	for (unsigned int i = COMPONENT_YMM_HIGH; i < COMPONENT_COUNT; i++) {
		if (!((requested & layout.enabled) >> i & 1))
			continue;
		if (compact)
			size = (layout.aligned >> i & 1 ? (size + 63) & ~63U : size) +
			       layout.size[i];
		else if (size < layout.offset[i] + layout.size[i])
			size = layout.offset[i] + layout.size[i];
	}
	return size;
}

/* A component that the area does not hold is in its initial state, which is zero. */
static bool copy_part(const uint8_t *area, size_t size, enum component component, size_t offset,
		      size_t bytes, uint8_t *out)
{
	uint64_t held = 1 << COMPONENT_X87 | 1 << COMPONENT_SSE;

	if (size >= LEGACY_BYTES + HEADER_BYTES)
		memcpy(&held, area + LEGACY_BYTES, sizeof(held));
	if (!((held & layout.enabled) >> component & 1))
		return true;
	offset += layout.offset[component];
	if (offset + bytes > size)
		return false;
	memcpy(out, area + offset, bytes);
	return true;
}

bool x86_xstate_read(const void *area, size_t size, enum x86_file file, unsigned int number,
		     uint8_t out[X86_REGISTER_BYTES])
{
	const uint8_t *bytes = area;
	size_t slot = number;

	pthread_once(&layout_once, ask_processor);
	memset(out, 0, X86_REGISTER_BYTES);
	if (size < LEGACY_BYTES || number >= (file == X86_FILE_VECTOR ? 32 : 8))
		return false;
	switch (file) {
	case X86_FILE_VECTOR:
		if (slot >= 16)
			return copy_part(bytes, size, COMPONENT_ZMM_16, (slot - 16) * 64, 64, out);
		return copy_part(bytes, size, COMPONENT_SSE, slot * 16, 16, out) &&
		       copy_part(bytes, size, COMPONENT_YMM_HIGH, slot * 16, 16, out + 16) &&
		       copy_part(bytes, size, COMPONENT_ZMM_HIGH, slot * 32, 32, out + 32);
	case X86_FILE_MASK:
		return copy_part(bytes, size, COMPONENT_MASK, slot * 8, 8, out);
	case X86_FILE_MMX:
		/* The area is in stack order, and MMX numbers are absolute. */
		slot = (slot - (bytes[STATUS_OFFSET + 1] >> 3)) % 8;
		return copy_part(bytes, size, COMPONENT_X87, slot * 16, 8, out);
	case X86_FILE_X87:
		return copy_part(bytes, size, COMPONENT_X87, slot * 16, 10, out);
	case X86_FILE_MXCSR:
		memcpy(out, bytes + MXCSR_OFFSET, 4);
		return true;
	default:
		return false;
	}
}
