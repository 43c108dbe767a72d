// SPDX-License-Identifier: GPL-2.0-only
/* Reads the next instruction and the registers that it may use. Nothing here sleeps or locks. */
#include <linux/uaccess.h>

#include <asm/msr.h>
#include <asm/special_insns.h>

#include "x86.h"

static unsigned int operand_bytes(const u8 *modrm)
{
	unsigned int mode = modrm[0] >> 6, base = modrm[0] & 7, bytes = 1;

	if (mode == 3)
		return 1;
	if (base == 4)
		base = modrm[bytes++] & 7;
	if (mode == 1)
		return bytes + 1;
	return mode == 2 || base == 5 ? bytes + 4 : bytes;
}

/*
 * Descriptor tables (suspend reads them first, and resumes without any), CR0, registers that a trap
 * overwrites, and the entries to virtual machines, enclaves and firmware.
 */
static bool is_unsafe(u8 opcode, u8 modrm)
{
	unsigned int operation = modrm >> 3 & 7;

	if (opcode == 0x00)
		return operation == 1 || operation == 3; /* str, ltr */
	if (opcode == 0x22)
		return operation == 0 || operation == 2; /* to CR0, CR2 */
	if (opcode == 0x23)
		return operation == 6; /* to DR6 */
	if (opcode != 0x01)
		return opcode == 0x37 || opcode == 0xaa; /* getsec, rsm */
	if (modrm < 0xc0)
		return operation <= 3; /* sgdt, sidt, lgdt, lidt */
	switch (modrm) {
	case 0xc2: /* vmlaunch */
	case 0xc3: /* vmresume */
	case 0xcf: /* encls, seamcall */
	case 0xd8: /* vmrun */
	case 0xda: /* vmload */
	case 0xdd: /* clgi */
		return true;
	default:
		return false;
	}
}

static bool vex_is_vector_addressed(unsigned int map, u8 opcode)
{
	if (map == 1)
		return opcode == 0xf7;
	return map == 2 &&
	       ((opcode & 0xfc) == 0x2c || (opcode & 0xfc) == 0x90 || (opcode & 0xfd) == 0x8c);
}

/* `*shadow` is set to the length of an instruction after which no trap may come. */
static u16 opcode_traits(const u8 *code, bool rep, unsigned int *shadow)
{
	switch (code[0]) {
	case 0x9c:
		return PI_PUSHES_FLAGS;
	case 0x9d:
		return PI_POPS_FLAGS;
	case 0xcf:
		return PI_INTERRUPT_RETURN;
	case 0x6c ... 0x6f:
	case 0xa4 ... 0xa7:
	case 0xaa ... 0xaf:
		return rep ? PI_REPEATS : 0;
	case 0x90: /* pause, under QEMU */
		*shadow = rep;
		return 0;
	case 0xfb: /* sti */
		*shadow = 1;
		return 0;
	case 0x8e:
		if ((code[1] >> 3 & 7) == 2) /* mov to ss */
			*shadow = 1 + operand_bytes(code + 1);
		return 0;
	case 0xf4: /* hlt */
		return PI_UNSAFE;
	case 0x0f:
		if (code[1] == 0xf7)
			return PI_VECTOR_ADDRESSED;
		return is_unsafe(code[1], code[2]) ? PI_UNSAFE : 0;
	case 0xc5:
		return vex_is_vector_addressed(1, code[2]) ? PI_VECTOR_ADDRESSED : 0;
	case 0xc4:
		return vex_is_vector_addressed(code[1] & 0x1f, code[3]) ? PI_VECTOR_ADDRESSED : 0;
	case 0x62: /* EVEX, with a mask and a memory operand */
		return (code[3] & 7) && code[5] < 0xc0 ? PI_VECTOR_ADDRESSED : 0;
	default:
		return 0;
	}
}

/* `code` is followed by zeros, so that looking a few bytes past its end is harmless. */
static u16 find_traits(const u8 *code, u8 *shadow_bytes)
{
	unsigned int at, shadow;
	bool rep = false;
	u16 traits = 0;

	*shadow_bytes = 0;
	for (at = 0; at < PITRACE_CODE_BYTES; at++) {
		switch (code[at]) {
		case 0x64:
			traits |= PI_USES_FS;
			continue;
		case 0x65:
			traits |= PI_USES_GS;
			continue;
		case 0xf2:
		case 0xf3:
			rep = true;
			continue;
		case 0x26:
		case 0x2e:
		case 0x36:
		case 0x3e:
		case 0x40 ... 0x4f:
		case 0x66:
		case 0x67:
		case 0xf0:
			continue;
		}
		shadow = 0;
		traits |= opcode_traits(code + at, rep, &shadow);
		if (!shadow)
			break;
		*shadow_bytes = at + shadow;
		at += shadow - 1;
		rep = false;
	}
	return traits;
}

static __always_inline void read_insn(struct pi_insn *insn, unsigned long address,
				      bool (*copy)(u8 *to, unsigned long from, size_t size))
{
	size_t in_page = PAGE_SIZE - offset_in_page(address);
	u8 code[PITRACE_CODE_BYTES + 8] = {};
	size_t size = 0;

	if (likely(in_page >= PITRACE_CODE_BYTES)) {
		if (copy(code, address, PITRACE_CODE_BYTES))
			size = PITRACE_CODE_BYTES;
	} else if (copy(code, address, in_page)) {
		size = in_page;
		if (copy(code + size, address + size, PITRACE_CODE_BYTES - size))
			size = PITRACE_CODE_BYTES;
	}
	memcpy(insn->code, code, sizeof(insn->code));
	insn->address = address;
	insn->code_bytes = size;
	insn->traits = find_traits(code, &insn->shadow_bytes);
}

static __always_inline bool try_copy_user(u8 *to, const void __user *from, size_t size)
{
	if (size != PITRACE_CODE_BYTES)
		return !__copy_from_user_inatomic(to, from, size);
	return !__get_user(((u64 *)to)[0], (const u64 __user *)from) &&
	       !__get_user(((u64 *)to)[1], (const u64 __user *)from + 1);
}

static __always_inline bool copy_user_code(u8 *to, unsigned long address, size_t size)
{
	const void __user *from = (const void __user *)address;
	bool copied;

	if (address > TASK_SIZE_MAX - size)
		return false;
	pagefault_disable();
	copied = try_copy_user(to, from, size);
	/* Execute-only code is kept from readers by a protection key, which debuggers ignore too.
	 */
	if (unlikely(!copied) && cpu_feature_enabled(X86_FEATURE_OSPKE)) {
		u32 keys = rdpkru();

		wrpkru(0);
		copied = try_copy_user(to, from, size);
		wrpkru(keys);
	}
	pagefault_enable();
	return copied;
}

static __always_inline bool copy_kernel_code(u8 *to, unsigned long address, size_t size)
{
	return !copy_from_kernel_nofault(to, (const void *)address, size);
}

void pi_insn_read_user(struct pi_insn *insn, unsigned long address)
{
	read_insn(insn, address, copy_user_code);
}

void pi_insn_read_kernel(struct pi_insn *insn, unsigned long address)
{
	read_insn(insn, address, copy_kernel_code);
}

void pi_insn_record(struct pi_task *task, struct pt_regs *regs, const struct pi_insn *insn,
		    u8 flags)
{
	u64 registers[PI_ARCH_REGISTERS] = {
		regs->ax,
		regs->cx,
		regs->dx,
		regs->bx,
		regs->sp,
		regs->bp,
		regs->si,
		regs->di,
		regs->r8,
		regs->r9,
		regs->r10,
		regs->r11,
		regs->r12,
		regs->r13,
		regs->r14,
		regs->r15,
		[PITRACE_X86_FS_BASE] = task->registers[PITRACE_X86_FS_BASE],
		[PITRACE_X86_GS_BASE] = task->registers[PITRACE_X86_GS_BASE],
		[PITRACE_X86_RFLAGS] = regs->flags & ~(X86_EFLAGS_TF | X86_EFLAGS_RF),
	};
	bool in_kernel = flags & PITRACE_IN_KERNEL;
	u16 traits = insn ? insn->traits : 0;

	if (traits & PI_USES_FS)
		rdmsrq(MSR_FS_BASE, registers[PITRACE_X86_FS_BASE]);
	if ((traits & PI_USES_GS) && in_kernel)
		registers[PITRACE_X86_GS_BASE] = this_cpu_read(this_cpu_off);
	else if (traits & PI_USES_GS)
		rdmsrq(MSR_KERNEL_GS_BASE, registers[PITRACE_X86_GS_BASE]);
	if ((traits & PI_VECTOR_ADDRESSED) ||
	    (!in_kernel && (task->session->flags & PITRACE_ALL_VECTORS)))
		pi_vectors_record(task, flags);
	if (insn)
		pi_record_step(task, flags, regs->ip, insn->code, insn->code_bytes, registers);
	else
		pi_record_step(task, flags | PITRACE_LAST, regs->ip, NULL, 0, registers);
}
