/* SPDX-License-Identifier: MIT */
/*
 * The rules that translated x86-64 code keeps, and this processor's share of a plan.
 *
 * While a thread runs in the cache, its gs base points to its slots. r11 is the slots' `base` plus
 * the thread's progress, so the next record goes to gs:(r11).
 */
#ifndef SWTRACE_ENGINES_FAST_ARCH_X86_64_MACHINE_H
#define SWTRACE_ENGINES_FAST_ARCH_X86_64_MACHINE_H

#include "libnrm/isa/x86_64.h"
#include "swtrace/engines/fast/translator.h"

#define POINTER_REG X86_R11
/* Holds a branch's destination on the way out of a fragment, when rcx is borrowed too. */
#define TARGET_REG X86_R10
#define REG_BIT(reg) (1U << (reg))
#define ALL_REGISTERS 0xffffU

/* A slot's address in the gs segment. */
#define SLOT(field) ((int32_t)offsetof(struct slots, field))
#define SAVED_SLOT(reg) (SLOT(saved) + 8 * (int32_t)(reg))

enum relocation_kind {
	RELOCATE_ADDRESS, /* 64 bits: an address of the program. */
	RELOCATE_NEGATED,
	RELOCATE_DISTANCE, /* 32 bits: from the cache to the program. */
};

/* In the place of a register's file: the data of the operand with that number. */
#define CAPTURE_MEMORY 0xff

/* A register to store in the record. */
struct capture {
	uint8_t file; /* enum x86_file */
	uint8_t number;
	uint8_t slot;
	uint8_t words;
	bool after; /* Once the instruction has run. */
};

#define MAX_CAPTURES 32

struct machine_step {
	struct x86_decoded decoded;
	uint32_t used; /* General registers that it reads or writes. */
	bool resumable;
	bool repeats;
	bool uses_copy; /* It reads its operand from where the capture has put a copy. */
	struct x86_operand operands[X86_MAX_OPERANDS]; /* Those that are captured. */
	uint8_t capture_count;
	struct capture captures[MAX_CAPTURES];
};

/* A register holds value[slot] + offset; with NRM_NO_VALUE, a constant. */
struct known {
	bool valid;
	bool moves; /* The constant is an address in the code's module. */
	uint8_t slot;
	uint64_t offset;
};

struct machine_plan {
	uint32_t used;
	struct known known[X86_FS_BASE + 1];
	/* For effects.c: registers that hold the low half of a sum, and the next step's operands.
	 */
	struct known narrow[X86_R15 + 1];
	struct known inputs[2];
	struct machine_step steps[MAX_FRAGMENT_INSNS];
};

/* A register that no instruction uses, to stand in for r11 when one uses that. */
enum x86_reg plan_spare_register(const struct plan *plan);
/* values.c: fills in the operands and captures of steps[count], or returns false. */
bool values_assign(struct plan *plan, const struct x86_memory *memory);
/* Returns the first of the slots that it takes. */
uint8_t values_capture(struct plan *plan, unsigned int file, unsigned int number,
		       unsigned int words, bool after);
/* What a register holds before steps[count]; it is captured if need be. */
struct known values_of(struct plan *plan, enum x86_reg reg);

/* effects.c. The last two are called before and after the instruction's writes are followed. */
bool effects_can_follow(const struct x86_decoded *decoded, const struct x86_meaning *meaning);
void effects_before(struct plan *plan, const struct x86_memory *memory,
		    const struct x86_meaning *meaning);
void effects_after(struct plan *plan, const struct x86_memory *memory,
		   const struct x86_meaning *meaning);

#endif
