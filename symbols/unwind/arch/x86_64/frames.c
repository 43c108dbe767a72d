/* SPDX-License-Identifier: MIT */
#include <Zydis/Zydis.h>
#include <nrm.h>
#include <sys/user.h>

#include "symbols/unwind/arch.h"

enum {
	RAX,
	RDX,
	RCX,
	RBX,
	RSI,
	RDI,
	RBP,
	RSP,
	RETURN_ADDRESS = 16
};

const struct unwind_arch unwind_arch = {
	.id = NRM_ARCH_X86_64,
	.stack_slot = RSP,
	.return_slot = RETURN_ADDRESS,
	.return_column = RETURN_ADDRESS,
	.chain_slot = RBP,
	.call_pushes = true,
	.call_lengths = { 5, 2, 3, 6, 4, 7 },
	.perf_mask = 0xff01ff,
	.perf_slots = { RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, PERF_SLOT_PC, 8, 9, 10, 11, 12, 13,
			14, 15 },
};

void registers_from_ptrace(struct registers *registers, const void *general)
{
	const struct user_regs_struct *r = general;

	registers_from_perf(registers,
			    (const uint64_t[]){ r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi,
						r->rbp, r->rsp, r->rip, r->r8, r->r9, r->r10,
						r->r11, r->r12, r->r13, r->r14, r->r15 });
}

bool arch_follow_chain(struct registers *registers, read_word_fn *read, void *context)
{
	uint64_t frame = registers->value[RBP], caller_frame, pc;

	if (!read(context, frame, &caller_frame) || !read(context, frame + 8, &pc))
		return false;
	registers->pc = pc;
	register_set(registers, RBP, caller_frame);
	register_set(registers, RSP, frame + 16);
	return true;
}

uint64_t arch_frame_size(const uint8_t *code, size_t size)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction insn;
	ZydisDecoder decoder;
	uint64_t total = 0;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t at = 0; ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code + at, size - at,
								&insn, operands)) &&
			    insn.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE;
	     at += insn.length) {
		bool adjusts = operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
			       operands[0].reg.value == ZYDIS_REGISTER_RSP &&
			       operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

		if (insn.mnemonic == ZYDIS_MNEMONIC_PUSH)
			total += 8;
		else if (adjusts && insn.mnemonic == ZYDIS_MNEMONIC_SUB)
			total += operands[1].imm.value.s;
		else if (adjusts && insn.mnemonic == ZYDIS_MNEMONIC_ADD)
			total -= operands[1].imm.value.s;
	}
	return total;
}
