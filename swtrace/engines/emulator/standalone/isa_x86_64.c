/* SPDX-License-Identifier: MIT */
#include "libnrm/isa/x86_64.h"
#include "swtrace/engines/emulator/standalone/isa.h"

#define CR2_WORD 55

static uint16_t word_of(unsigned int id)
{
	if (id == REGISTER_FAULT_ADDRESS)
		return CR2_WORD;
	return id == REGISTER_PAGE_TABLE ? CR2_WORD + 1 : id;
}

static uint8_t way_of(const struct x86_operand *operand)
{
	return operand->flags & NRM_OPERAND_WRITE ? NRM_FACT_STORE : NRM_FACT_LOAD;
}

static bool same_place(const struct x86_operand *a, const struct x86_operand *b)
{
	return a->base == b->base && a->index == b->index && a->displacement == b->displacement &&
	       a->segment == b->segment;
}

static enum qemu_access access_of(const struct x86_memory *memory)
{
	const struct x86_operand *first = memory->operands, *last = first + memory->count - 1;

	if (last->twist == X86_TWIST_XSAVE || last->twist == X86_TWIST_XSAVE_COMPACT)
		return QEMU_ACCESS_AREA;
	if (first->form == NRM_OPERAND_GATHER)
		return QEMU_ACCESS_LANES;
	if (memory->count > 2 || memory->needs_vectors || first->size != last->size ||
	    first->twist == X86_TWIST_UNKNOWN)
		return QEMU_ACCESS_PIECES;
	return memory->repeats ? QEMU_ACCESS_REPEATED : QEMU_ACCESS_PLAIN;
}

/* The emulator reports every access of x86 code, so one that we cannot decode lacks none. */
static bool describe(struct qemu_insn *insn)
{
	struct nrm_facts facts = { 0 };
	struct x86_decoded decoded;
	struct x86_memory memory;
	const struct x86_operand *operands = memory.operands;

	if (!x86_decode(insn->bytes, insn->length, &decoded)) {
		insn->access = QEMU_ACCESS_PIECES;
		return false;
	}
	x86_facts(&decoded, 0, &facts);
	x86_memory(&decoded, 0, &memory);
	/* int $0x80 takes the calls of 32-bit programs, and enters the kernel as any trap does. */
	insn->flow = decoded.insn.mnemonic == ZYDIS_MNEMONIC_INT ? NRM_FLOW_TRAP : facts.flow;
	if (!memory.count)
		return true;
	insn->access = access_of(&memory);
	insn->size = operands[0].size;
	insn->places[0] = way_of(&operands[0]);
	if (memory.count > 1)
		insn->places[!same_place(&operands[0], &operands[1])] |= way_of(&operands[1]);
	return true;
}

/* A move to a control register, invlpg or invpcid. */
static bool remaps(const struct qemu_insn *insn)
{
	const uint8_t *code = insn->bytes;

	while (code < insn->bytes + 3 && (*code == 0x66 || *code >> 4 == 4))
		code++;
	return code[0] == 0x0f && (code[1] == 0x22 || (code[1] == 0x38 && code[2] == 0x82) ||
				   (code[1] == 0x01 && code[2] < 0xc0 && (code[2] >> 3 & 7) == 7));
}

const struct isa isa_x86_64 = {
	.arch = NRM_ARCH_X86_64,
	.names = { "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10",
		   "r11", [REGISTER_FAULT_ADDRESS] = "cr2", [REGISTER_PAGE_TABLE] = "cr3" },
	.word_of = word_of,
	.stack_pointer = X86_RSP,
	.arguments = { X86_RDI, X86_RSI, X86_RDX, X86_RCX, X86_R8, X86_R9 },
	.calls = { .number = X86_RAX,
		   .result = X86_RAX,
		   .arguments = { X86_RDI, X86_RSI, X86_RDX, X86_R10, X86_R8, X86_R9 },
		   .exit = 60,
		   .exit_group = 231,
		   .clone = 56,
		   .execve = 59,
		   .mmap = 9,
		   .munmap = 11,
		   .mremap = 25,
		   .brk = 12,
		   .sigaction = 13,
		   .sigreturn = 15,
		   .prctl = 157,
		   .wait4 = 61,
		   .waitid = 247 },
	.describe = describe,
	.remaps = remaps,
};
