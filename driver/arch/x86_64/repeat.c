// SPDX-License-Identifier: GPL-2.0-only
/*
 * The trap flag stops a `rep` string instruction after each round. The trap therefore runs the same
 * instruction on the same memory itself. The last round, and any that faults, is left to the
 * stepped code, so its flags, faults and signals come about as ever.
 */
#include <linux/ktime.h>
#include <linux/uaccess.h>

#include <asm/asm.h>
#include <asm/barrier.h>
#include <asm/debugreg.h>

#include "x86.h"

/* Interrupts are off and device memory is slow, so the clock is read after each batch. */
#define ROUNDS_PER_BATCH 4096UL
#define MAX_TRAP_NS (500 * NSEC_PER_USEC)
/* The bits of DR7 that make a breakpoint watch data. */
#define DR7_WATCHES 0x33330000

enum operation {
	MOVS = 0xa4,
	CMPS = 0xa6,
	STOS = 0xaa,
	LODS = 0xac,
	SCAS = 0xae
};

struct repeat {
	enum operation operation;
	unsigned int size; /* Of an element. */
	bool while_different; /* repne */
	unsigned long flags; /* Those to run it with. */
	unsigned long ax, cx, si, di;
};

/* Ports, segments and 32-bit addresses are left to the processor. */
static bool decode(const u8 *code, struct repeat *repeat)
{
	const u8 *last = code + PITRACE_CODE_BYTES - 2;
	unsigned int size = 4;

	for (; code < last && (*code == 0x66 || *code == 0xf2 || *code == 0xf3); code++) {
		if (*code == 0x66)
			size = 2;
		else
			repeat->while_different = *code == 0xf2;
	}
	if ((*code & 0xf0) == 0x40 && (*code++ & 8))
		size = 8;
	repeat->operation = *code & ~1;
	repeat->size = *code & 1 ? size : 1;
	switch (repeat->operation) {
	case CMPS:
	case SCAS:
		return true;
	case MOVS:
	case STOS:
	case LODS:
		return !repeat->while_different;
	default:
		return false;
	}
}

/* A fault or a machine check ends it, with the registers as they were before that round. */
#define RUN(instruction)                                                              \
	asm volatile("pushfq; push %[flags]; popfq\n"                                 \
		     "1: " instruction "\n"                                           \
		     "   sete %[equal]\n"                                             \
		     "   incb %[ended]\n"                                             \
		     "2: popfq\n" _ASM_EXTABLE_TYPE(1b, 2b, EX_TYPE_DEFAULT_MCE_SAFE) \
		     : "+a"(repeat->ax), "+c"(repeat->cx), "+S"(repeat->si),          \
		       "+D"(repeat->di), [equal] "+q"(equal), [ended] "+q"(ended)     \
		     : [flags] "r"(repeat->flags)                                     \
		     : "memory", "cc")

#define RUN_SIZED(instruction)                \
	do {                                  \
		if (repeat->size == 1)        \
			RUN(instruction "b"); \
		else if (repeat->size == 2)   \
			RUN(instruction "w"); \
		else if (repeat->size == 4)   \
			RUN(instruction "l"); \
		else                          \
			RUN(instruction "q"); \
	} while (0)

static bool has_source(const struct repeat *repeat)
{
	return repeat->operation != STOS && repeat->operation != SCAS;
}

static bool has_target(const struct repeat *repeat)
{
	return repeat->operation != LODS;
}

static long stride(const struct repeat *repeat)
{
	return repeat->flags & X86_EFLAGS_DF ? -(long)repeat->size : repeat->size;
}

/* Runs up to repeat->cx rounds, and returns whether more may follow. */
static bool run_batch(struct repeat *repeat)
{
	bool compares = repeat->operation == CMPS || repeat->operation == SCAS;
	u8 equal = false, ended = false;

	if (repeat->operation == MOVS)
		RUN_SIZED("rep movs");
	else if (repeat->operation == STOS)
		RUN_SIZED("rep stos");
	else if (repeat->operation == LODS)
		RUN_SIZED("rep lods");
	else if (repeat->operation == CMPS && repeat->while_different)
		RUN_SIZED("repne cmps");
	else if (repeat->operation == CMPS)
		RUN_SIZED("repe cmps");
	else if (repeat->while_different)
		RUN_SIZED("repne scas");
	else
		RUN_SIZED("repe scas");
	if (!ended || !compares || equal != repeat->while_different)
		return ended;
	/* That round ends the instruction. It only read, so it can be run again. */
	repeat->cx++;
	repeat->si -= has_source(repeat) ? stride(repeat) : 0;
	repeat->di -= has_target(repeat) ? stride(repeat) : 0;
	return false;
}

/* Whether a batch that starts here stays in user memory, in either direction. */
static bool is_user_range(unsigned long address)
{
	const unsigned long reach = ROUNDS_PER_BATCH * sizeof(u64);

	return address >= reach && address < TASK_SIZE_MAX - reach;
}

static bool may_run(const struct repeat *repeat, struct pt_regs *regs)
{
	if (!user_mode(regs))
		return true;
	if ((has_source(repeat) && !is_user_range(repeat->si)) ||
	    (has_target(repeat) && !is_user_range(repeat->di)))
		return false;
	barrier_nospec();
	return true;
}

void pi_repeat_hurry(const struct pi_insn *insn, struct pt_regs *regs)
{
	struct repeat repeat = { .ax = regs->ax, .si = regs->si, .di = regs->di };
	/* AC opens user memory to the kernel, and kernel code gets only what it had. */
	unsigned long access = user_mode(regs) ? X86_EFLAGS_AC : regs->flags & X86_EFLAGS_AC;
	bool more = true;
	u64 deadline;

	/* A debugger's watchpoint must fire in the program's own instruction. */
	if (regs->cx < 2 || !decode(insn->code, &repeat) || (this_cpu_read(cpu_dr7) & DR7_WATCHES))
		return;
	repeat.flags = native_save_fl() | access | (regs->flags & X86_EFLAGS_DF);
	deadline = ktime_get_mono_fast_ns() + MAX_TRAP_NS;
	pagefault_disable();
	while (more && regs->cx > 1 && may_run(&repeat, regs)) {
		unsigned long rounds = min(regs->cx - 1, ROUNDS_PER_BATCH);

		repeat.cx = rounds;
		more = run_batch(&repeat) && ktime_get_mono_fast_ns() < deadline;
		regs->cx -= rounds - repeat.cx;
	}
	pagefault_enable();
	regs->ax = repeat.ax;
	regs->si = repeat.si;
	regs->di = repeat.di;
}
