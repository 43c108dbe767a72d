/* SPDX-License-Identifier: MIT */
#ifndef SYMBOLS_UNWIND_REGISTERS_H
#define SYMBOLS_UNWIND_REGISTERS_H

#include <stdbool.h>
#include <stdint.h>

/* Slots have DWARF's numbers, but the return address comes right after the general registers. */
#define REGISTER_SLOTS 33

struct registers {
	uint64_t pc;
	uint64_t known; /* A bit for each slot. */
	uint64_t value[REGISTER_SLOTS];
};

static inline bool register_known(const struct registers *registers, uint64_t slot)
{
	return slot < REGISTER_SLOTS && (registers->known >> slot & 1);
}

static inline void register_set(struct registers *registers, unsigned int slot, uint64_t value)
{
	registers->value[slot] = value;
	registers->known |= 1ULL << slot;
}

#endif
