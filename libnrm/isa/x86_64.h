/* SPDX-License-Identifier: MIT */
/* The memory and the registers that an x86-64 instruction touches. All calls are thread-safe. */
#ifndef LIBNRM_ISA_X86_64_H
#define LIBNRM_ISA_X86_64_H

#include <Zydis/Zydis.h>
#include <nrm.h>

/* The first sixteen are in the order of their encoding. */
enum x86_reg {
	X86_RAX,
	X86_RCX,
	X86_RDX,
	X86_RBX,
	X86_RSP,
	X86_RBP,
	X86_RSI,
	X86_RDI,
	X86_R8,
	X86_R9,
	X86_R10,
	X86_R11,
	X86_R12,
	X86_R13,
	X86_R14,
	X86_R15,
	X86_FS_BASE,
	X86_GS_BASE,
	X86_RFLAGS,
	X86_REG_COUNT,
	X86_NO_REG = NRM_NO_VALUE,
};

enum x86_file {
	X86_FILE_GENERAL, /* enum x86_reg */
	X86_FILE_VECTOR, /* xmm, ymm and zmm */
	X86_FILE_MASK, /* k0 to k7 */
	X86_FILE_MMX,
	X86_FILE_X87, /* st0 to st7 */
	X86_FILE_MXCSR,
};

/* Operands that no struct nrm_operand can express. Step them, and ask x86_accesses(). */
enum x86_twist {
	X86_TWIST_NONE,
	X86_TWIST_BYTE_INDEX, /* xlat: only the low byte of `index` counts. */
	X86_TWIST_BIT_OFFSET, /* bt: the signed bit number in `extra` selects a word of `size`. */
	X86_TWIST_PACKED, /* compress, expand: as many elements as mask `extra` has active lanes. */
	X86_TWIST_MMX_MASK, /* maskmovq: the sign mask `extra` is an MMX register. */
	X86_TWIST_XSAVE, /* The size follows from edx:eax, in the standard layout. */
	X86_TWIST_XSAVE_COMPACT,
	X86_TWIST_LINE, /* clzero: the address is rounded down to `size`. */
	X86_TWIST_UNKNOWN, /* Tile rows and the like: x86_accesses() cannot tell either. */
};

/*
 * A struct nrm_operand with registers in place of values, all as they are BEFORE the instruction.
 * A rip-relative operand has its absolute address as the displacement, and NRM_OPERAND_RELATIVE.
 * By form:
 *   RANGE   from `base` before the instruction to `base` after it.
 *   MASKED  `extra` is a mask register; under NRM_OPERAND_SIGN_MASK a vector register whose lanes
 *           have `size` bytes. Bits past `lanes` do not count.
 *   GATHER  `extra` as for MASKED (the instruction clears it); `index` is a vector register.
 */
struct x86_operand {
	int64_t displacement;
	uint32_t size;
	uint8_t form; /* enum nrm_operand_form */
	uint8_t flags; /* enum nrm_operand_flag */
	uint8_t segment; /* X86_FS_BASE, X86_GS_BASE or X86_NO_REG */
	uint8_t base; /* enum x86_reg */
	uint8_t index;
	uint8_t shift;
	uint8_t extra;
	uint8_t lanes;
	uint8_t twist; /* enum x86_twist */
};

#define X86_MAX_OPERANDS 4

/* Small enough to cache. It holds for one address only. */
struct x86_memory {
	uint8_t count;
	bool repeats; /* A rep string instruction. */
	bool resumable; /* That, or a gather: a step or a signal may leave it half done. */
	bool needs_vectors; /* x86_accesses() will call read_register. */
	struct x86_operand operands[X86_MAX_OPERANDS]; /* In the order of access. */
	struct x86_operand hint; /* Of a prefetch or a flush; otherwise its form is 0. */
};

struct x86_decoded {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* False for bytes that are no 64-bit instruction, or only the start of one. */
bool x86_decode(const uint8_t *bytes, size_t size, struct x86_decoded *ret);
void x86_facts(const struct x86_decoded *decoded, uint64_t address, struct nrm_facts *ret);
void x86_memory(const struct x86_decoded *decoded, uint64_t address, struct x86_memory *ret);
/* The general register that holds a Zydis register of any width, or X86_NO_REG. */
enum x86_reg x86_general_register(ZydisRegister reg);

struct x86_register {
	const char *name; /* Static: "rax" for any part of it, "rflags", "ymm3", "k1", "st0". */
	uint8_t file; /* enum x86_file */
	uint8_t number;
	uint8_t size; /* Bytes. */
};

#define X86_MAX_WRITTEN 20

/*
 * The registers that the instruction writes or may write, without rip; for a system call also its
 * result. Restoring a whole state (xrstor, fxrstor, vzeroupper) lists none.
 */
unsigned int x86_written_registers(const struct x86_decoded *decoded,
				   struct x86_register out[X86_MAX_WRITTEN]);

/* The ids of nrm_register_name(). Those of enum x86_reg come first. */
enum x86_register_id {
	X86_ID_VECTOR = X86_REG_COUNT,
	X86_ID_MASK = X86_ID_VECTOR + 32,
	X86_ID_X87 = X86_ID_MASK + 8,
	X86_ID_MXCSR = X86_ID_X87 + 8,
	X86_ID_MMX,
};

unsigned int x86_register_id(enum x86_file file, unsigned int number);

/* How an instruction moves a value, where that is simple. */
enum x86_move {
	X86_MOVE_OTHER,
	X86_MOVE_COPY, /* destination = source + addend; without a source, a constant. */
	X86_MOVE_NARROW, /* A copy of fewer than 64 bits. */
	X86_MOVE_LOAD, /* The destination's low bytes are what it loads. */
	X86_MOVE_STORE, /* It stores the source's low bytes or, without a source, the addend. */
};

/* Registers are ids here, and X86_NO_REG is none. */
struct x86_meaning {
	unsigned __int128 written; /* A bit for each id. */
	int64_t addend;
	int32_t stack_change; /* What a push, pop, call or return adds to rsp; leave, to rbp. */
	uint8_t move; /* enum x86_move */
	uint8_t destination, source;
	bool relative; /* The addend is an address in the instruction's module. */
	bool leaves;
	bool clears_upper; /* What lies above the bytes that it writes of a vector becomes 0. */
	bool clears_all_upper; /* vzeroupper */
	bool unlisted; /* It writes registers that x86_written_registers() does not tell. */
	/* Of its first operand in memory. With `tells`, the base is the address less the offset. */
	uint8_t base, index;
	bool tells;
	int64_t offset;
};

void x86_meaning(const struct x86_decoded *decoded, uint64_t address, struct x86_meaning *ret);

/* The rest exists on x86-64 hosts only, since save areas differ between processors. */

#define X86_REGISTER_BYTES 64

struct x86_state {
	uint64_t regs[X86_REG_COUNT];
	/* Fetches a register of any file but the general one; false if it cannot. May be NULL. */
	bool (*read_register)(void *context, enum x86_file file, unsigned int number,
			      uint8_t out[X86_REGISTER_BYTES]);
	void *context;
};

/*
 * The accesses of one execution, or -1 when they cannot be known (write NRM_GAP_DATA_ADDRESS).
 * `after` holds X86_REG_COUNT registers and is read only if memory->repeats; `before` is then the
 * state before the first iteration. Gathers clear their mask and loads may overwrite theirs, so
 * when memory->needs_vectors, call this before the instruction runs. No instruction is both.
 */
int x86_accesses(const struct x86_memory *memory, const struct x86_state *before,
		 const uint64_t *after, struct nrm_access out[NRM_MAX_INSN_ACCESSES]);

/* The prefetch or flush of one execution. */
struct nrm_hint x86_hint(const struct x86_memory *memory, const struct x86_state *before);

/* Makes *ret the NRM_EVENT_REGISTER of a written register, all but its time. */
bool x86_register_event(const struct x86_register *reg, const struct x86_state *after,
			struct nrm_event *ret);

/* For read_register: takes a register from a standard save area, such as NT_X86_XSTATE. */
bool x86_xstate_read(const void *area, size_t size, enum x86_file file, unsigned int number,
		     uint8_t out[X86_REGISTER_BYTES]);
/* Bytes of a save area for the components in `requested` that this machine has enabled. */
uint32_t x86_xstate_size(uint64_t requested, bool compact);

#endif
