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

static void emit_flag(struct assembler *as, int32_t slot)
{
	put_memory(as, OP_STORE_IMMEDIATE8, false, 0, in_slot(slot));
	put_data(as, "\1", 1);
}

static void start_after_lookup(struct assembler *as)
{
	as->state = recipe_at(0);
	as->state.saved |= REG_BIT(TARGET_REG) | REG_BIT(X86_RCX);
	as->state.pc_source = PC_IN_SLOT;
	as->state.indirect = true;
	emit_flag(as, SLOT(indirect));
}

static void emit_last_saves(struct assembler *as)
{
	borrow(as, X86_RAX);
	put_memory(as, OP_STORE, true, POINTER_REG, in_slot(SLOT(pointer)));
}

/* Falls through when the tracer is not listening, or does not answer in time. */
static void emit_asking(struct assembler *as)
{
	uint32_t unheard, unanswered, wait;
	struct recipe waiting = as->state;

	put_memory(as, OP_LOAD, true, X86_RCX, in_slot(SLOT(patience)));
	unheard = put_short_jump(as, OP_JRCXZ, false, 0);
	emit_flag(as, SLOT(asking));
	put_constant(as, X86_RAX, 0);
	wait = as->offset;
	put_bytes(as, "\xf3\x90", 2); /* pause */
	put_memory(as, OP_LOAD, true, X86_RCX, in_slot(SLOT(answer)));
	unanswered = put_short_jump(as, OP_JRCXZ, false, 0);
	put_memory(as, OP_STORE_IMMEDIATE, true, 0, in_slot(SLOT(answer)));
	put_data(as, &(uint32_t){ 0 }, sizeof(uint32_t));
	give_back(as, X86_RAX);
	put_registers(as, OP_PUSH_OR_JUMP, false, EXTENSION_JUMP, X86_RCX);

	patch_short_jump(as, unanswered);
	as->state = waiting;
	put_memory(as, OP_LEA, true, X86_RAX, at_register(X86_RAX, -1));
	put_memory(as, OP_LOAD, true, X86_RCX, in_slot(SLOT(patience)));
	put_memory(as, OP_LEA, true, X86_RCX, sum_of(X86_RCX, X86_RAX));
	put_bswap(as, X86_RCX);
	put_short_jump(as, OP_JRCXZ, true, wait);
	patch_short_jump(as, unheard);
}

void emit_runtime(struct assembler *as)
{
	uint32_t join, stop;

	start_after_lookup(as);
	join = put_short_jump(as, OP_JUMP_SHORT, false, 0);

	pad_to(as, RUNTIME_DIRECT);
	as->state = recipe_at(0);
	as->state.saved |= REG_BIT(TARGET_REG);
	as->state.pc_source = PC_IN_REGISTER;
	put_memory(as, OP_STORE, true, TARGET_REG, in_slot(SLOT(target)));
	as->state.pc_source = PC_IN_SLOT;
	borrow(as, X86_RCX);
	patch_short_jump(as, join);
	emit_last_saves(as);
	emit_asking(as);
	stop = put_jump(as, CONDITION_ALWAYS, 0);

	pad_to(as, RUNTIME_RETURNED);
	start_after_lookup(as);
	emit_last_saves(as);
	patch_displacement(as, stop, as->offset);
	as->state.indirect = false;
	as->state.pointer = POINTER_IN_SLOT;
	put_constant(as, X86_RAX, SYS_getpid);
	put_bytes(as, syscall_insn, sizeof(syscall_insn));
	emit_going_native(as);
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
