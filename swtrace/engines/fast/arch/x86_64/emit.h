/* SPDX-License-Identifier: MIT */
/* The code of the cache: its runtime, stubs and fragments. */
#ifndef SWTRACE_ENGINES_FAST_EMIT_H
#define SWTRACE_ENGINES_FAST_EMIT_H

#include "swtrace/engines/fast/arch/x86_64/assembler.h"
#include "swtrace/engines/fast/arch/x86_64/plan.h"

/* Offsets of the runtime's ways to call the tracer. */
#define RUNTIME_INDIRECT 0
#define RUNTIME_DIRECT 32
#define RUNTIME_RETURNED 256

void emit_runtime(struct assembler *as);
/* Calls the tracer for one address of the program. It takes STUB_BYTES. */
void emit_stub(struct assembler *as, uint64_t pc);

/* A fragment starts on this boundary, with its entries at fixed distances from there. */
#define FRAGMENT_ALIGNMENT 32
#define INDIRECT_ENTRY 16
#define CHAIN_SITE 42 /* The jump to the next fragment in the same table slot. */
#define CHECKED_ENTRY 64

struct fragment_exit {
	uint64_t target;
	uint32_t site;
};

struct emission {
	const struct plan *plan;
	enum flavour flavour;
	bool verifies; /* Its code may change unannounced, so it compares the bytes first. */
	bool hot; /* Its side exits are rarely taken. */
	bool watches_frame; /* For --function. */
	uint32_t stub; /* Of its own first address. */
	/* By count of instructions, for each count at which there is an exit. */
	uint32_t tokens[MAX_FRAGMENT_INSNS + 1];
	/* Results. The caller links the exits. */
	uint32_t unchecked_entry;
	unsigned int exit_count;
	struct fragment_exit exits[MAX_FRAGMENT_INSNS + 1];
};

void emit_fragment(struct assembler *as, struct emission *emission);

/* relocate.c: the program's own instructions, moved into the cache. */
void relocate_copy(struct assembler *as, const struct plan *plan, unsigned int index);
/* Loads an indirect branch's destination into TARGET_REG, which is borrowed. */
void relocate_destination(struct assembler *as, const struct plan *plan, unsigned int index);
/* A register that may be borrowed around the instruction, from those in `allowed`. */
enum x86_reg relocate_scratch(const struct assembler *as, const struct planned *step,
			      uint32_t allowed);
/* Notes that the instruction has run. */
void relocate_done(struct assembler *as, const struct plan *plan, unsigned int index);

#endif
