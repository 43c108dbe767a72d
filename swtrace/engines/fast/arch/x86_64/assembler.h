/* SPDX-License-Identifier: MIT */
/*
 * Writes the cache's code. Before each instruction the writer says how the program's own state
 * follows from the machine's. That is not stored: when a thread stops at some offset, the same code
 * is written again with that offset as the probe.
 */
#ifndef SWTRACE_ENGINES_FAST_ARCH_X86_64_ASSEMBLER_H
#define SWTRACE_ENGINES_FAST_ARCH_X86_64_ASSEMBLER_H

#include "swtrace/engines/fast/arch/x86_64/machine.h"

#define NO_PROBE UINT32_MAX

enum pc_source {
	PC_CONSTANT,
	PC_IN_REGISTER, /* TARGET_REG */
	PC_IN_SLOT,
};

struct recipe {
	uint64_t pc;
	enum pc_source pc_source;
	uint32_t saved; /* Registers whose value is in their slot. */
	int32_t advance; /* How far the pointer is past the start of the unfinished record. */
	uint8_t done; /* Instructions of that record that have run. */
	uint8_t ended; /* The instructions that `advance` stands for. */
	uint8_t pointer; /* The register that holds it. */
	bool timed; /* The marker before the record is written. */
	bool flags_in_rax; /* By lahf and seto. */
	bool indirect; /* The last instruction was an indirect branch. */
	bool before_captured; /* The next instruction's values are in the record. */
	bool after_missing; /* The last instruction's results are not. */
};

struct assembler {
	struct code *code;
	uint32_t offset; /* Of the next instruction, in the cache. */
	struct recipe state;
	uint32_t probe;
	bool probe_found;
	struct recipe probed;
};

/* Starts at code->start, with no relocations. */
struct assembler assembler_for(struct code *code, uint32_t probe);

#define PREFIX_FS 0x64
#define PREFIX_GS 0x65
#define PREFIX_ADDRESS32 0x67
#define BASE_RIP X86_REG_COUNT

/* With BASE_RIP the displacement is an offset in the cache. */
struct address {
	uint8_t segment; /* A prefix, or 0. */
	bool narrow; /* 32 bits. */
	uint8_t base;
	uint8_t index;
	uint8_t shift;
	int32_t displacement;
};

static inline struct address at_register(enum x86_reg base, int32_t displacement)
{
	return (struct address){ .base = base, .index = X86_NO_REG, .displacement = displacement };
}

static inline struct address sum_of(enum x86_reg base, enum x86_reg index)
{
	return (struct address){ .base = base, .index = index };
}

static inline struct address in_buffer(enum x86_reg base, int32_t displacement)
{
	struct address address = at_register(base, displacement);

	address.segment = PREFIX_GS;
	return address;
}

static inline struct address in_slot(int32_t slot)
{
	return in_buffer(X86_NO_REG, slot);
}

/* The state between fragments. */
struct recipe recipe_at(uint64_t pc);

enum opcode {
	OP_COMPARE_IMMEDIATE8 = 0x80,
	OP_COMPARE_IMMEDIATE = 0x81,
	OP_STORE = 0x89,
	OP_LOAD = 0x8b,
	OP_LEA = 0x8d,
	OP_STORE_IMMEDIATE8 = 0xc6,
	OP_STORE_IMMEDIATE = 0xc7,
	OP_PUSH_OR_JUMP = 0xff,
	OP_SAVE_STATE = 0x0fae,
	OP_ZERO_EXTEND_BYTE = 0x0fb6,
	OP_ZERO_EXTEND_WORD = 0x0fb7,
};

/* The register field of opcodes that serve several instructions. */
#define EXTENSION_STORE_MXCSR 3
#define EXTENSION_JUMP 4
#define EXTENSION_PUSH 6
#define EXTENSION_COMPARE 7

#define OP_JUMP_SHORT 0xeb
#define OP_JRCXZ 0xe3
#define CONDITION_NOT_EQUAL 5
#define CONDITION_ALWAYS 16

/* Each of these is one whole instruction. */
void put_bytes(struct assembler *as, const void *bytes, size_t size);
void put_memory(struct assembler *as, enum opcode opcode, bool wide, unsigned int reg,
		struct address address);
void put_registers(struct assembler *as, enum opcode opcode, bool wide, unsigned int reg,
		   enum x86_reg other);
void put_constant(struct assembler *as, enum x86_reg reg, uint64_t value);
void put_program_address(struct assembler *as, enum x86_reg reg, uint64_t address);
void put_negated_address(struct assembler *as, enum x86_reg reg, uint64_t address);
void put_pop(struct assembler *as, enum x86_reg reg);
void put_bswap(struct assembler *as, enum x86_reg reg);
void put_mask_to_register(struct assembler *as, enum x86_reg reg, unsigned int mask, bool wide);
void put_vector_store(struct assembler *as, struct address address, unsigned int vector,
		      unsigned int bytes, bool legacy);
void put_fixed_jump(struct assembler *as, uint32_t to);
/* Return the offset of the displacement, which one aligned store can change. */
uint32_t put_jump(struct assembler *as, unsigned int condition, uint32_t to);
uint32_t put_short_jump(struct assembler *as, uint8_t opcode, bool narrow, uint32_t to);

/* An immediate of the last instruction, or data. */
void put_data(struct assembler *as, const void *bytes, size_t size);
void note_relocation(struct assembler *as, uint32_t site, enum relocation_kind kind);
void pad_to(struct assembler *as, uint32_t offset);
void patch_short_jump(struct assembler *as, uint32_t site);
void patch_displacement(struct assembler *as, uint32_t site, uint32_t to);

/* Saves a register in its slot, and takes it back. */
void borrow(struct assembler *as, enum x86_reg reg);
void give_back(struct assembler *as, enum x86_reg reg);

#endif
