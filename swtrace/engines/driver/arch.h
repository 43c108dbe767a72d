/* SPDX-License-Identifier: MIT */
/* What the driver engine needs to know of an architecture; arch/NAME/ implements it. */
#ifndef SWTRACE_ENGINES_DRIVER_ARCH_H
#define SWTRACE_ENGINES_DRIVER_ARCH_H

#include <pitrace_abi.h>
#include <sys/procfs.h>

#include "swtrace/recording/recording.h"

#define DRIVER_MAX_REGISTERS 56 /* The bits of pitrace_step.changed. */

/* An architecture's own structure starts with this one. */
struct driver_insn {
	uint64_t address;
	uint32_t mapping;
	uint32_t generation;
	uint8_t bytes[PITRACE_CODE_BYTES];
	struct nrm_facts facts; /* All zero when the bytes are no known instruction. */
	bool resumable; /* A fault or a signal may come when it is partly done. */
	bool repeats; /* Its accesses depend on the registers after it. */
	bool shadows; /* The next instruction may run before the trap comes. */
};

struct driver_state {
	const uint64_t *registers;
	const void *vectors; /* The data of a PITRACE_VECTORS record, or NULL. */
	size_t vector_bytes;
};

extern const uint32_t driver_arch; /* enum nrm_arch_id */
extern const unsigned int driver_register_count;
extern const unsigned int driver_stack_register;
extern const bool driver_steps_handlers; /* Of interrupts and of kprobes. */

/* Fills in all but the mapping and the generation. Release the result with g_rc_box_release(). */
struct driver_insn *driver_arch_decode(uint64_t address, const uint8_t *code, size_t size);
/* Returns -1 when they cannot be known. `after` is read only if insn->repeats. */
int driver_arch_accesses(const struct driver_insn *insn, const struct driver_state *before,
			 const uint64_t *after, struct nrm_access out[NRM_MAX_INSN_ACCESSES]);
struct nrm_hint driver_arch_hint(const struct driver_insn *insn, const struct driver_state *before);
/* Puts the driver's registers in the order of PTRACE_GETREGSET. */
void driver_arch_general_registers(const uint64_t *registers, uint64_t address, elf_gregset_t out);
/* Stores an NRM_EVENT_REGISTER for each register that the instruction wrote. */
void driver_arch_store_registers(const struct driver_insn *insn, const struct driver_state *after,
				 struct track *track, uint64_t time);

#endif
