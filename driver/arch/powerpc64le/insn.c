// SPDX-License-Identifier: GPL-2.0-only
/* Reads instructions and registers for the records. */
#include <linux/uaccess.h>

#include "power.h"

static u8 bytes_in_page(unsigned long address)
{
	return min_t(unsigned long, PITRACE_CODE_BYTES, PAGE_SIZE - offset_in_page(address));
}

/* No instruction crosses a page, not even one with a prefix. */
void pi_insn_read_user(struct pi_insn *insn, unsigned long address)
{
	*insn = (struct pi_insn){ .address = address, .code_bytes = bytes_in_page(address) };
	if (copy_from_user_nofault(insn->words, (const void __user *)address, insn->code_bytes))
		*insn = (struct pi_insn){ .address = address };
}

void pi_insn_read_kernel(struct pi_insn *insn, unsigned long address)
{
	*insn = (struct pi_insn){ .address = address, .code_bytes = PITRACE_CODE_BYTES };
	if (!copy_from_kernel_nofault(insn->words, (const void *)address, insn->code_bytes))
		return;
	insn->code_bytes = bytes_in_page(address);
	if (copy_from_kernel_nofault(insn->words, (const void *)address, insn->code_bytes))
		*insn = (struct pi_insn){ .address = address };
}

void pi_insn_record(struct pi_task *task, const struct pt_regs *regs, const struct pi_insn *next,
		    u8 flags)
{
	u64 registers[PI_ARCH_REGISTERS];

	memcpy(registers, regs->gpr, sizeof(regs->gpr));
	registers[PITRACE_POWER_LR] = regs->link;
	registers[PITRACE_POWER_CTR] = regs->ctr;
	registers[PITRACE_POWER_XER] = regs->xer;
	registers[PITRACE_POWER_CR] = regs->ccr;
	if (next)
		pi_record_step(task, flags, next->address, (const u8 *)next->words,
			       next->code_bytes, registers);
	else
		pi_record_step(task, flags | PITRACE_LAST, regs->nip, NULL, 0, registers);
}
