/* SPDX-License-Identifier: GPL-2.0-only */
/* What the ppc64le files share. */
#ifndef PITRACE_POWER_H
#define PITRACE_POWER_H

#include "calls.h"
#include "compat.h"
#include "probes.h"
#include "window.h"

#define PI_INSN_BYTES 4

/* insn.c */
void pi_insn_read_user(struct pi_insn *insn, unsigned long address);
void pi_insn_read_kernel(struct pi_insn *insn, unsigned long address);
/* Records the registers, and `next` as the pending instruction unless it is NULL. */
void pi_insn_record(struct pi_task *task, const struct pt_regs *regs, const struct pi_insn *next,
		    u8 flags);

/* reservation.c */
enum pi_outcome {
	PI_LEFT_TO_PROCESSOR,
	PI_EMULATED, /* The registers are as after the instruction. */
	PI_PAGE_FAULT,
};

/* Called before each instruction, and again when it has completed. */
enum pi_outcome pi_reservation_before(struct pi_reservation *reservation,
				      const struct pi_insn *insn, struct pt_regs *regs);
void pi_reservation_after(struct pi_reservation *reservation, const struct pt_regs *regs);

static inline void pi_reservation_drop(struct pi_reservation *reservation)
{
	reservation->count = 0;
	reservation->loading = false;
}

/* user.c. The first returns whether the trap was ours alone. */
bool pi_user_trap(struct pi_task *task, struct pt_regs *regs);
void pi_user_syscall_exit(struct pi_task *task, struct pt_regs *regs);
/* The kernel is about to move the thread to `address`. */
void pi_user_redirect(struct pi_task *task, unsigned long address);
void pi_user_switch_in(struct pi_task *task);

/* unshare.c. Asks, from a trap, for a page of the running thread to be made writable. */
void pi_unshare_ask(struct pi_arch_task *arch, unsigned long address);
void pi_unshare_forget(struct pi_arch_task *arch);
int pi_unshare_prepare(void);

/* kernel.c */
void pi_kernel_trap(struct pi_task *task, struct pt_regs *regs);
void pi_kernel_fault(struct pi_probe *probe, unsigned long address, const struct pt_regs *regs);

#endif
