/* SPDX-License-Identifier: MIT */
/* What sampling needs to know of the host's architecture; arch/NAME/ supplies it. */
#ifndef SWTRACE_ENGINES_SAMPLER_ARCH_H
#define SWTRACE_ENGINES_SAMPLER_ARCH_H

#include <stddef.h>

#include "swtrace/engines/sampler/registers.h"

#define PERF_SLOT_PC 0xff

struct sampler_arch {
	uint32_t id; /* enum nrm_arch_id */
	uint8_t stack_slot;
	uint8_t return_slot; /* The last slot. */
	uint8_t return_column; /* Its number in DWARF. */
	/* The register that leads to the caller where there are no unwind rules. */
	uint8_t chain_slot;
	/* A call puts the return address on the stack, not in a register. */
	bool call_pushes;
	/* The lengths that a call instruction can have, the likeliest first; ends with 0. */
	uint8_t call_lengths[8];
	uint64_t perf_mask;
	/* For each bit set in perf_mask, in order. */
	uint8_t perf_slots[REGISTER_SLOTS + 1];
};

extern const struct sampler_arch sampler_arch;

static inline void registers_from_perf(struct registers *registers, const uint64_t *values)
{
	for (int i = 0; i < __builtin_popcountll(sampler_arch.perf_mask); i++) {
		if (sampler_arch.perf_slots[i] == PERF_SLOT_PC)
			registers->pc = values[i];
		else
			register_set(registers, sampler_arch.perf_slots[i], values[i]);
	}
}

typedef bool read_word_fn(void *context, uint64_t address, uint64_t *ret);

/* Turns a frame's registers into its caller's by the ABI's chain of frames. */
bool arch_follow_chain(struct registers *registers, read_word_fn *read, void *context);
/* The least that a function which starts with this code takes from the stack. */
uint64_t arch_frame_size(const uint8_t *code, size_t size);

#endif
