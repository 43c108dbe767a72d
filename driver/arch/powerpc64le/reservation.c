// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every trap drops the reservation of a larx, so a stepped stcx. would fail for ever. The driver
 * makes that store itself, under a reservation of its own, if all that the sequence loaded still
 * has the same value. That is as if the whole sequence had run at that moment.
 */
#include <linux/uaccess.h>

#include <asm/sstep.h>

#include "power.h"

/* A larx that no stcx. has followed by then was a comparison that failed. */
#define MAX_SEQUENCE_STEPS 64
#define MAX_ATTEMPTS 64
#define CR0_FIELD 0xf0000000UL
#define CR0_EQUAL 0x20000000UL
#define CR0_OVERFLOW 0x10000000UL
#define XER_OVERFLOW 0x80000000UL
#define QUADWORD 16
/* clang-format off */
#define ON_FAULT EX_TABLE(1b, %l[fault])
#define ON_GONE EX_TABLE(1b, %l[gone])
/* clang-format on */

enum attempt {
	STORED,
	INTERRUPTED,
	CHANGED,
	FAULTED
};

/* Narrow values are handled as part of their doubleword. */
static unsigned long doubleword_of(const struct pi_load *load)
{
	return load->address & ~7UL;
}

static u64 mask_of(const struct pi_load *load)
{
	return GENMASK_ULL(min_t(u8, load->size, 8) * 8 - 1, 0) << (load->address % 8 * 8);
}

static u64 replace_part(const struct pi_load *load, u64 doubleword, u64 value)
{
	return (doubleword & ~mask_of(load)) | (value << (load->address % 8 * 8) & mask_of(load));
}

static __always_inline enum attempt check_other_loads(const struct pi_reservation *reservation)
{
	unsigned int i;

	for (i = 1; i < reservation->count; i++) {
		const struct pi_load *load = &reservation->loads[i];
		u64 now;

		asm goto("1: ld %0,0(%1)\n" ON_FAULT
			 : "=r"(now)
			 : "b"(doubleword_of(load))
			 : "memory"
			 : fault);
		if (replace_part(load, now, load->values[0]) != now)
			return CHANGED;
	}
	return STORED;
fault:
	return CHANGED;
}

static enum attempt store_doubleword(const struct pi_reservation *reservation,
				     const unsigned long *new)
{
	const struct pi_load *reserved = &reservation->loads[0];
	u64 now;

	asm goto("1: ldarx %0,0,%1\n" ON_GONE
		 : "=r"(now)
		 : "r"(doubleword_of(reserved))
		 : "memory"
		 : gone);
	/* The other loads must not be satisfied before this one. */
	smp_rmb();
	if (replace_part(reserved, now, reserved->values[0]) != now ||
	    check_other_loads(reservation) == CHANGED)
		return CHANGED;
	asm goto("1: stdcx. %0,0,%1; bne- %l[interrupted]\n" ON_FAULT
		 :
		 : "r"(replace_part(reserved, now, new[0])), "r"(doubleword_of(reserved))
		 : "cr0", "memory"
		 : interrupted, fault);
	return STORED;
gone: /* The program's next larx takes that fault itself, also from a userfaultfd. */
	return CHANGED;
interrupted:
	return INTERRUPTED;
fault:
	return FAULTED;
}

static enum attempt store_quadword(const struct pi_reservation *reservation,
				   const unsigned long *new)
{
	const struct pi_load *reserved = &reservation->loads[0];

	asm goto(
		"1: lqarx 10,0,%0; cmpd 10,%1; bne %l[changed]; cmpd 11,%2; bne %l[changed]\n" ON_FAULT
		:
		: "r"(reserved->address), "r"(reserved->values[0]), "r"(reserved->values[1])
		: "r10", "r11", "cr0", "memory"
		: changed, fault);
	smp_rmb();
	if (check_other_loads(reservation) == CHANGED)
		return CHANGED;
	asm goto("mr 10,%1; mr 11,%2; 1: stqcx. 10,0,%0; bne- %l[interrupted]\n" ON_FAULT
		 :
		 : "r"(reserved->address), "r"(new[0]), "r"(new[1])
		 : "r10", "r11", "cr0", "memory"
		 : interrupted, fault);
	return STORED;
changed:
	return CHANGED;
interrupted:
	return INTERRUPTED;
fault:
	return FAULTED;
}

/* Every address is one that the stepped code has just read with its own rights. */
static enum attempt store(const struct pi_reservation *reservation, const unsigned long *new)
{
	const struct pi_load *reserved = &reservation->loads[0];
	const void __user *place = (const void __user *)reserved->address;
	bool in_user_memory = !is_kernel_addr(reserved->address);
	enum attempt attempt = FAULTED;
	unsigned int tries = MAX_ATTEMPTS;

	pagefault_disable();
	if (!in_user_memory || user_access_begin(place, reserved->size)) {
		do {
			attempt = reserved->size == QUADWORD ? store_quadword(reservation, new)
							     : store_doubleword(reservation, new);
		} while (attempt == INTERRUPTED && --tries);
		if (in_user_memory)
			user_access_end();
	}
	pagefault_enable();
	return attempt;
}

static enum pi_outcome finish_sequence(struct pi_reservation *reservation,
				       const struct instruction_op *op, struct pt_regs *regs)
{
	const struct pi_load *reserved = &reservation->loads[0];
	enum attempt attempt;

	if (op->ea != reserved->address || GETSIZE(op->type) != reserved->size) {
		pi_reservation_drop(reservation);
		return PI_LEFT_TO_PROCESSOR;
	}
	attempt = store(reservation, &regs->gpr[op->reg]);
	if (attempt == FAULTED)
		return PI_PAGE_FAULT;
	pi_reservation_drop(reservation);
	regs->ccr = (regs->ccr & ~CR0_FIELD) | (attempt == STORED ? CR0_EQUAL : 0) |
		    (regs->xer & XER_OVERFLOW ? CR0_OVERFLOW : 0);
	regs_add_return_ip(regs, PI_INSN_BYTES);
	return PI_EMULATED;
}

static void expect_load(struct pi_reservation *reservation, const struct instruction_op *op,
			const struct pt_regs *regs)
{
	unsigned int size = GETSIZE(op->type);

	if (reservation->count == PI_RESERVED_LOADS || !IS_ALIGNED(op->ea, size) ||
	    (size == QUADWORD && (op->reg % 2 || reservation->count)) || (op->type & BYTEREV) ||
	    (user_mode(regs) && !access_ok((const void __user *)op->ea, size)))
		return;
	reservation->loads[reservation->count] =
		(struct pi_load){ .address = op->ea, .size = size, .target = op->reg };
	reservation->loading = true;
}

static bool is_larx(u32 word)
{
	switch (word & 0xfc0007fe) {
	case 0x7c000028: /* lwarx */
	case 0x7c000068: /* lbarx */
	case 0x7c0000a8: /* ldarx */
	case 0x7c0000e8: /* lharx */
	case 0x7c000228: /* lqarx */
		return true;
	default:
		return false;
	}
}

enum pi_outcome pi_reservation_before(struct pi_reservation *reservation,
				      const struct pi_insn *insn, struct pt_regs *regs)
{
	ppc_inst_t encoded = ppc_inst(insn->words[0]);
	struct instruction_op op;

	reservation->loading = false;
	if (is_larx(insn->words[0])) {
		reservation->count = 0;
		reservation->steps_left = MAX_SEQUENCE_STEPS;
	} else if (!reservation->count) {
		return PI_LEFT_TO_PROCESSOR;
	}
	if (ppc_inst_prefixed(encoded))
		encoded = ppc_inst_prefix(insn->words[0], insn->words[1]);
	if (analyse_instr(&op, regs, encoded))
		return PI_LEFT_TO_PROCESSOR;
	if (GETTYPE(op.type) == STCX && !(GETSIZE(op.type) == QUADWORD && op.reg % 2))
		return finish_sequence(reservation, &op, regs);
	if (GETTYPE(op.type) == LARX || GETTYPE(op.type) == LOAD)
		expect_load(reservation, &op, regs);
	return PI_LEFT_TO_PROCESSOR;
}

void pi_reservation_after(struct pi_reservation *reservation, const struct pt_regs *regs)
{
	if (reservation->loading) {
		struct pi_load *load = &reservation->loads[reservation->count++];

		load->values[0] = regs->gpr[load->target];
		load->values[1] = regs->gpr[load->target | 1];
		reservation->loading = false;
	}
	if (reservation->count && !--reservation->steps_left)
		pi_reservation_drop(reservation);
}
