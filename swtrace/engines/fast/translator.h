/* SPDX-License-Identifier: MIT */
/* What the fast engine needs from its host processor, besides plan.h. See arch/NAME/. */
#ifndef SWTRACE_ENGINES_FAST_TRANSLATOR_H
#define SWTRACE_ENGINES_FAST_TRANSLATOR_H

#include "swtrace/engines/fast/plan.h"
#include "swtrace/tracer/arch.h"

/* Writing code. */

/* The code at offset 0, through which fragments make system calls and reach the tracer. */
const uint8_t *translator_runtime(size_t *size);

/* The addresses that translated code may name more cheaply than others. */
enum reach {
	REACH_NEAR = 1 << 0, /* Those close to the cache. */
	REACH_LOW = 1 << 1, /* Small ones; such code never moves. */
};

unsigned int translator_reach(uint64_t start, uint64_t end, uint64_t origin);

/* A place in translated code that depends on where the program's code and the cache lie. */
struct relocation {
	uint16_t site; /* In its chunk. */
	uint8_t kind;
};

/* Makes a chunk right for a program and a cache that lie further on by these distances. */
void translator_relocate(uint8_t *chunk, const struct relocation *relocations, unsigned int count,
			 uint64_t program_shift, uint64_t cache_shift);

#define MAX_RELOCATIONS (3 * MAX_FRAGMENT_INSNS + 8)

struct code {
	uint64_t origin;
	uint32_t start; /* In the cache. */
	uint32_t size;
	unsigned int relocation_count;
	struct relocation relocations[MAX_RELOCATIONS];
	uint8_t bytes[MAX_FRAGMENT_BYTES];
};

/* Stands for an address that has no fragment: asks for one, after a lookup if `looks_up`. */
void translator_emit_stub(struct code *code, uint64_t pc, bool looks_up);

struct fragment_exit {
	uint64_t target;
	uint32_t site;
};

/* Distances from a fragment's start. */
struct entries {
	uint16_t indirect; /* For lookups and answers; it compares the target first. */
	uint16_t checked; /* It tests the progress first. */
	uint16_t unchecked;
	uint16_t repeating; /* After the values of a first instruction that repeats, or 0. */
};

struct emission {
	const struct plan *plan; /* An empty one stands for the entry of --function. */
	unsigned int flavour;
	unsigned int reach;
	bool verifies; /* Its code may change unannounced, so it compares the bytes first. */
	bool hot; /* Its side exits are rarely taken. */
	bool watches_frame; /* For --function. */
	/* By count of instructions, for each count at which there is an exit. */
	uint32_t tokens[MAX_FRAGMENT_INSNS + 1];
	/* Results. The caller links the exits. */
	struct entries entries;
	unsigned int exit_count;
	struct fragment_exit exits[MAX_FRAGMENT_INSNS + 1];
};

/* The first place from `offset` on where a fragment may start. */
uint32_t translator_fragment_start(uint32_t offset, bool hot);
void translator_emit_fragment(struct code *code, struct emission *emission);

/* A change that is safe while threads run the code. */
struct patch {
	uint32_t site;
	uint32_t word;
};

struct patch translator_point_exit(uint32_t site, uint32_t to);
/* After it, lookups pass the fragment by. */
struct patch translator_retire(uint32_t start);
void translator_apply(uint8_t *place, uint32_t word);

/* The word before an abort handler of a restartable sequence, as the C library registers it. */
uint32_t translator_usual_signature(void);
/* Whether a word that follows this byte is just the constant of a move to a register. */
bool translator_is_operand(uint8_t before);

/* Threads. */

uint64_t translator_clock(void);
void translator_describe_host(struct header *header);
/* NULL, or why the thread must be stepped in this state; an empty text when that is passing. */
const char *translator_refusal(pid_t tid, const struct cpu *cpu, bool first_time);
/* Whether its flags are such that translated code can record them for --regs. */
bool translator_has_usual_flags(const struct cpu *cpu);
/* Whether the call needs the program's own state on this processor. */
bool translator_call_stops(int64_t number);
/* The call that a system call instruction would make with these registers. */
void translator_next_call(const struct cpu *cpu, struct system_call *ret);
/* Where a return address lies, given the stack pointer after that return. */
uint64_t translator_return_place(uint64_t stack_pointer);
/* The address of the slots that a thread uses, if it is in a cache or on its way out. */
uint64_t translator_slots_of(const struct cpu *cpu);

/* Turns the program's registers into those of a thread at `entry` that has made no progress. */
void translator_enter(struct cpu *cpu, struct slots *slots, uint64_t entry);
/* For the entry `repeating`: the values of an instruction that began with these registers. */
void translator_begin_record(const struct plan *plan, const struct cpu *before, uint8_t *values);

/* Where a thread was when it stopped. */
struct recovery {
	bool pointer_known; /* Otherwise its status has its progress. */
	uint64_t pointer; /* The slots' `base` plus its progress, less the unfinished record. */
	unsigned int done; /* Instructions of that record that have run. */
	bool timed; /* The record's marker is written. */
	bool indirect; /* The last instruction was an indirect branch. */
	bool call_due; /* Its status counts a system call that it has not made yet. */
	bool call_returning; /* It is in that call, or has just come back. */
	bool values_before; /* Those of the next instruction are in the record. */
	bool values_after; /* Those that the last one leaves are not. */
};

/*
 * These turn the registers of a thread that has stopped at `offset` into the program's own, but for
 * the segment. They write the code again, and return false if no instruction of it starts there.
 */
bool translator_recover_runtime(uint32_t offset, const struct slots *slots, struct cpu *cpu,
				struct recovery *ret);
bool translator_recover_stub(struct code *code, uint64_t pc, bool looks_up, uint32_t offset,
			     const struct slots *slots, struct cpu *cpu, struct recovery *ret);
bool translator_recover_fragment(struct code *code, struct emission *emission, uint32_t offset,
				 const struct slots *slots, struct cpu *cpu, struct recovery *ret);
/* Gives the segment back, and says which system call the thread is in or returns from; -1: none. */
void translator_leave(struct cpu *cpu, uint64_t segment, int64_t call);
/* Adds the values that an unfinished record lacks. True if *ret is an instruction half done. */
bool translator_finish_record(const struct plan *plan, const struct recovery *recovery, pid_t tid,
			      const struct cpu *cpu, uint8_t *values, struct execution *ret);
/* The general registers of a thread that waits for an answer. */
void translator_waiting_cpu(const struct slots *slots, struct cpu *ret);
/* With REQUEST_AFTER_CALL. */
int64_t translator_call_result(const struct slots *slots);

#endif
