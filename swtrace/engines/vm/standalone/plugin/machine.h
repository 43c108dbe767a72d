/* SPDX-License-Identifier: MIT */
/* The emulated machine: its memory, and how its CPUs enter the kernel. */
#ifndef SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_MACHINE_H
#define SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_MACHINE_H

#include "swtrace/engines/emulator/standalone/record.h"
#include "swtrace/engines/vm/shared.h"

#define NO_PHYSICAL UINT64_MAX

enum exception_kind {
	EXCEPTION_NONE,
	EXCEPTION_FAULT, /* The instruction at `interrupted` did not complete. */
	EXCEPTION_TRAP, /* The one before it did. */
	EXCEPTION_SYSCALL,
	EXCEPTION_INTERRUPT,
};

struct exception {
	enum exception_kind kind;
	unsigned int vector;
	uint64_t interrupted;
	uint64_t stack_pointer; /* Of interrupted kernel code. */
	uint64_t data_address;
};

/* What differs between architectures. */
struct board {
	uint8_t marker[8];
	uint64_t memory_start;
	uint64_t low_memory; /* The rest lies above 4 GiB; 0 when it is all in one piece. */
	/* Finds the exception handlers, once the kernel runs. May be NULL. */
	void (*prepare)(void);
	bool (*is_vector)(uint64_t address);
	/* Called as the CPU starts on such an address. */
	struct exception (*read_exception)(uint64_t address);
	/* Finds the registers that it needs, at a fault whose details are known. May be NULL. */
	bool (*find_registers)(uint64_t instruction, uint64_t data_address);
	/* The result of a system call that returns by that instruction, as a negative errno. */
	int64_t (*read_result)(const struct qemu_insn *call);
	/* Both are optional: a walk of the page tables, and notice that there may be new ones. */
	uint64_t (*translate)(uint64_t address);
	void (*reload_tables)(void);
};

extern const struct board board_x86_64, board_power, board_aarch64;

struct machine {
	const struct board *board;
	struct vm_shared *shared;
	uint8_t *memory; /* Where the emulator keeps it; NULL until the first hypercall. */
	uint64_t linear_sample; /* Some address in the kernel's map of all memory. */
};

extern struct machine machine;

/* Learns where the memory is from one byte of it. */
void machine_find_memory(const void *host, uint64_t physical);
/* NULL unless all of it is memory. */
void *machine_host(uint64_t physical, size_t size);
uint64_t machine_physical(const void *host);
/* Of an address in the kernel's map of all memory; otherwise NO_PHYSICAL. */
uint64_t machine_linear(uint64_t address);
/* Reads the kernel's data; what is out of reach reads as 0. */
void machine_read(uint64_t address, void *out, size_t size);
uint64_t machine_read64(uint64_t address);

static inline bool is_kernel_address(uint64_t address)
{
	return address >> 63;
}

#endif
