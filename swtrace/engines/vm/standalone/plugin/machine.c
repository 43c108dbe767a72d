/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/standalone/plugin/machine.h"

#include <glib.h>

#define HIGH_MEMORY_START (UINT64_C(1) << 32)
/* Without address randomisation, Linux starts its map of all memory at a multiple of this. */
#define LINEAR_ALIGNMENT (UINT64_C(1) << 36)

struct machine machine;

static uint64_t offset_of(uint64_t physical)
{
	const struct board *board = machine.board;

	if (!board->low_memory || physical < board->low_memory)
		return physical - board->memory_start;
	return physical < HIGH_MEMORY_START ? NO_PHYSICAL
					    : physical - HIGH_MEMORY_START + board->low_memory;
}

void machine_find_memory(const void *host, uint64_t physical)
{
	machine.memory = (uint8_t *)host - offset_of(physical);
}

void *machine_host(uint64_t physical, size_t size)
{
	uint64_t offset = offset_of(physical);

	return offset <= machine.shared->memory_bytes - size ? machine.memory + offset : NULL;
}

uint64_t machine_physical(const void *host)
{
	const struct board *board = machine.board;
	uint64_t offset = (uintptr_t)host - (uintptr_t)machine.memory;

	if (offset >= machine.shared->memory_bytes)
		return NO_PHYSICAL;
	if (board->low_memory && offset >= board->low_memory)
		return offset - board->low_memory + HIGH_MEMORY_START;
	return offset + board->memory_start;
}

uint64_t machine_linear(uint64_t address)
{
	if (!machine.linear_sample || (address ^ machine.linear_sample) >= LINEAR_ALIGNMENT)
		return NO_PHYSICAL;
	return address % LINEAR_ALIGNMENT + machine.board->memory_start;
}

void machine_read(uint64_t address, void *out, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		uint64_t at = address + done;
		uint64_t physical = machine.board->translate ? machine.board->translate(at)
							     : machine_linear(at);
		const void *host;

		part = MIN(size - done, QEMU_PAGE_BYTES - at % QEMU_PAGE_BYTES);
		host = physical == NO_PHYSICAL ? NULL : machine_host(physical, part);
		if (host)
			memcpy((char *)out + done, host, part);
		else
			memset((char *)out + done, 0, part);
	}
}

uint64_t machine_read64(uint64_t address)
{
	uint64_t value;

	machine_read(address, &value, sizeof(value));
	return value;
}
