/* SPDX-License-Identifier: MIT */
/* What unwinding needs to know of the host's architecture; arch/NAME/ supplies it. */
#ifndef SYMBOLS_UNWIND_ARCH_H
#define SYMBOLS_UNWIND_ARCH_H

#include <stddef.h>

#include "symbols/unwind/registers.h"

#define PERF_SLOT_PC 0xff

struct unwind_arch {
	uint32_t id; /* enum nrm_arch_id */
	uint8_t stack_slot;
	uint8_t return_slot; /* The last slot. */
	uint8_t return_column; /* Its number in DWARF. */
	/* The register that leads to the caller where there are no unwind rules. */
	uint8_t chain_slot;
	/* A call puts the return address on the stack, not in a register. */
	bool call_pushes;
	uint64_t signature_bits; /* Of a return address, where the CPU signs those. */
	/* The lengths that a call instruction can have, the likeliest first; ends with 0. */
	uint8_t call_lengths[8];
	uint64_t perf_mask;
	/* For each bit set in perf_mask, in order. */
	uint8_t perf_slots[REGISTER_SLOTS + 1];
};

extern const struct unwind_arch unwind_arch;

static inline void registers_from_perf(struct registers *registers, const uint64_t *values)
{
	for (int i = 0; i < __builtin_popcountll(unwind_arch.perf_mask); i++) {
		if (unwind_arch.perf_slots[i] == PERF_SLOT_PC)
			registers->pc = values[i];
		else
			register_set(registers, unwind_arch.perf_slots[i], values[i]);
	}
}

/* From the general registers as PTRACE_GETREGSET gives them. */
void registers_from_ptrace(struct registers *registers, const void *general);

typedef bool read_word_fn(void *context, uint64_t address, uint64_t *ret);
/* Returns how many of the bytes can be read. */
typedef size_t read_memory_fn(void *context, uint64_t address, void *buffer, size_t size);

/* The caller's stack pointer is `size` above the register in slot `base`. */
struct frame_layout {
	uint8_t base;
	int64_t size;
	int64_t saved[REGISTER_SLOTS]; /* Where each register is, from there; 0 when unchanged. */
};

struct code_range {
	uint64_t start, end;
	read_memory_fn *read;
	void *context;
};

/* Turns a frame's registers into its caller's by the ABI's chain of frames. */
bool arch_follow_chain(struct registers *registers, read_word_fn *read, void *context);
/* The least that a function which starts with this code takes from the stack. */
uint64_t arch_frame_size(const uint8_t *code, size_t size);
/* Fills in a zeroed layout from what the code at an address does up to its return. */
bool arch_find_return(const struct code_range *code, uint64_t address, struct frame_layout *ret);

#endif
