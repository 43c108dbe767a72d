/* SPDX-License-Identifier: MIT */
/*
 * How translated code calls the tracer: by a harmless system call, at which the thread stops. If
 * the collector has died the call just returns, and the thread goes back to the program's own code.
 */
#include <asm/prctl.h>
#include <sys/syscall.h>

#include "swtrace/engines/fast/arch/x86_64/emit.h"

#define RED_ZONE 128

static const uint8_t syscall_insn[] = { 0x0f, 0x05 };

static void pad_to(struct assembler *as, uint32_t offset)
{
	while (as->offset < offset)
		put_data(as, "\xcc", 1);
}

static void emit_going_native(struct assembler *as)
{
	static const enum x86_reg borrowed[] = { X86_RAX, X86_RCX, TARGET_REG, POINTER_REG };
	static const uint8_t return_over_red_zone[] = { 0xc2, RED_ZONE, 0 };
	const unsigned int count = sizeof(borrowed) / sizeof(*borrowed);

	put_memory(as, OP_LEA, true, X86_RSP, at_register(X86_RSP, -RED_ZONE));
	put_memory(as, OP_PUSH_OR_JUMP, false, EXTENSION_PUSH, in_slot(SLOT(target)));
	for (unsigned int i = 0; i < count; i++)
		put_memory(as, OP_PUSH_OR_JUMP, false, EXTENSION_PUSH,
			   in_slot(SAVED_SLOT(borrowed[i])));
	put_push(as, X86_RDI);
	put_push(as, X86_RSI);
	put_constant(as, X86_RAX, SYS_arch_prctl);
	put_constant(as, X86_RDI, ARCH_SET_GS);
	put_memory(as, OP_LOAD, true, X86_RSI, in_slot(SLOT(gs_base)));
	put_bytes(as, syscall_insn, sizeof(syscall_insn));
	put_pop(as, X86_RSI);
	put_pop(as, X86_RDI);
	for (unsigned int i = count; i-- > 0;)
		put_pop(as, borrowed[i]);
	put_bytes(as, return_over_red_zone, sizeof(return_over_red_zone));
}

uint32_t emit_runtime(struct assembler *as)
{
	uint32_t join, returned;

	as->state = recipe_at(0);
	as->state.saved |= REG_BIT(TARGET_REG) | REG_BIT(X86_RCX);
	as->state.pc_source = PC_IN_SLOT;
	as->state.indirect = true;
	put_memory(as, OP_STORE_IMMEDIATE8, false, 0, in_slot(SLOT(indirect)));
	put_data(as, "\1", 1);
	join = put_short_jump(as, OP_JUMP_SHORT, false, 0);

	pad_to(as, RUNTIME_DIRECT);
	as->state.saved &= ~REG_BIT(X86_RCX);
	as->state.pc_source = PC_IN_REGISTER;
	as->state.indirect = false;
	put_memory(as, OP_STORE, true, TARGET_REG, in_slot(SLOT(target)));
	as->state.pc_source = PC_IN_SLOT;
	borrow(as, X86_RCX);

	patch_short_jump(as, join);
	borrow(as, X86_RAX);
	put_memory(as, OP_STORE, true, POINTER_REG, in_slot(SLOT(pointer)));
	as->state.pointer = POINTER_IN_SLOT;
	put_constant(as, X86_RAX, SYS_getpid);
	put_bytes(as, syscall_insn, sizeof(syscall_insn));
	returned = as->offset;
	emit_going_native(as);
	return returned;
}

void emit_stub(struct assembler *as, uint64_t pc)
{
	uint32_t displacement = RUNTIME_DIRECT - (as->offset + STUB_BYTES);

	as->state = recipe_at(pc);
	borrow(as, TARGET_REG);
	put_constant(as, TARGET_REG, pc);
	put_bytes(as, "\xe9", 1);
	put_data(as, &displacement, sizeof(displacement));
}
