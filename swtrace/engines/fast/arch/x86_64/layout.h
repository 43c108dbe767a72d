/* SPDX-License-Identifier: MIT */
/*
 * The memory that the fast engine shares with a traced process, and the rules that translated code
 * keeps.
 *
 * While a thread runs in the cache, its gs base points to the end of a buffer and r11 is a negative
 * offset from there, at which the next record goes. When only counting, r11 rises by one for each
 * instruction. Either way the thread calls the tracer once r11 is no longer negative.
 */
#ifndef SWTRACE_ENGINES_FAST_LAYOUT_H
#define SWTRACE_ENGINES_FAST_LAYOUT_H

#include "libnrm/isa/x86_64.h"

#define POINTER_REG X86_R11
/* Holds a branch's destination on the way out of a fragment, when rcx is borrowed too. */
#define TARGET_REG X86_R10
#define REG_BIT(reg) (1U << (reg))
#define ALL_REGISTERS 0xffffU

/* What translated code does besides running the program. Each has its own fragments. */
enum flavour {
	FLAVOUR_RECORD,
	FLAVOUR_COUNT,
	FLAVOURS,
};

#define MAX_FRAGMENT_INSNS 64
#define MAX_FRAGMENT_VALUES 64
#define MAX_FRAGMENT_BYTES (32 << 10)

/* A jump ahead within this aligned window cannot close a loop, so it does not test r11. */
#define UNCHECKED_WINDOW 2048
/* How far r11 can therefore pass zero. */
#define MAX_OVERRUN_BYTES ((UNCHECKED_WINDOW + 1) * (4 + 8 * MAX_FRAGMENT_VALUES))
#define MAX_OVERRUN_INSNS ((UNCHECKED_WINDOW + 1) * MAX_FRAGMENT_INSNS)

/*
 * The code area, which the process cannot write: a table of indirect targets for each flavour, the
 * runtime, stubs and fragments. Offsets count from the runtime, so an empty table slot leads to it.
 */
#define TABLE_SLOTS 65536
#define TABLE_BYTES (TABLE_SLOTS * 4)
#define TABLE_OFFSET(flavour) (-((int32_t)(flavour) + 1) * TABLE_BYTES)
#define STUBS_START 4096
#define STUB_BYTES 24
#define FRAGMENTS_START (32 << 20)
#define FRAGMENTS_END (CODE_AREA_BYTES - FLAVOURS * TABLE_BYTES)
#define CODE_AREA_BYTES (192 << 20)

/* Each buffer: a struct slots, the records, and room for the overrun. */
#define BUFFER_COUNT 64
#define BUFFER_SLOTS_BYTES 4096
#define BUFFER_RECORD_BYTES (2 << 20)
#define BUFFER_END (BUFFER_SLOTS_BYTES + BUFFER_RECORD_BYTES)
#define BUFFER_BYTES ((BUFFER_END + MAX_OVERRUN_BYTES + 0xffff) & ~0xffff)
#define ARENA_BYTES ((uint64_t)CODE_AREA_BYTES + (uint64_t)BUFFER_COUNT * BUFFER_BYTES)

_Static_assert(BUFFER_END + MAX_OVERRUN_BYTES + 4 + 8 * MAX_FRAGMENT_VALUES <= BUFFER_BYTES,
	       "recover() completes a record at any pointer up to the overrun");

struct slots {
	uint64_t saved[16]; /* The program's value of each register that is borrowed. */
	uint64_t target; /* The program's address at which to go on. */
	uint64_t pointer; /* r11, during a call of the tracer. */
	uint64_t fs_base;
	uint64_t gs_base; /* The program's. */
	uint64_t frame; /* Added to the stack pointer, it is small once --function has returned. */
	uint64_t patience; /* How many rounds to wait for an answer before stopping. */
	uint64_t answer; /* The indirect entry of a fragment for `target`, or 0. */
	uint8_t asking;
	uint8_t indirect; /* An indirect branch led to the call of the tracer. */
};

/* A slot's address in the gs segment. */
#define SLOT(field) ((int32_t)offsetof(struct slots, field) - BUFFER_END)
#define SAVED_SLOT(reg) (SLOT(saved) + 8 * (int32_t)(reg))

#endif
