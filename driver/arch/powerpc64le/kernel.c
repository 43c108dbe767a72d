// SPDX-License-Identifier: GPL-2.0-only
/*
 * Steps kernel code. The trap may come with interrupts off and locks held, so it takes no lock.
 *
 * Linux masks interrupts lazily here, and changes the mask, the record of pending interrupts and
 * MSR_EE in several instructions that expect no trap in between. The driver runs those instructions
 * itself, in a way that leaves the three consistent at every trap, or stops before them.
 */
#include <linux/context_tracking_state.h>

#include <asm/firmware.h>
#include <asm/interrupt.h>

#include "power.h"

#define DIVERTED (PITRACE_IN_KERNEL | PITRACE_DIVERTED)

#define TARGET(word) ((word) >> 21 & 31)
#define WITHOUT_TARGET(word) ((word) & ~(31U << 21))
#define IN_PACA(primary, field) ((primary) << 26 | 13 << 16 | offsetof(struct paca_struct, field))
#define LOAD_PENDING IN_PACA(34U, irq_happened)
#define STORE_PENDING IN_PACA(38U, irq_happened)
#define STORE_MASK IN_PACA(38U, irq_soft_mask)
/* The first thing that each way out of the kernel does with its interrupts' own state. */
#define STORE_EXIT_STACK IN_PACA(62U, exit_save_r1)
#define MFMSR 0x7c0000a6
#define MTMSRD 0x7c000164
#define MTMSRD_EE_RI 0x7c010164
#define MTSPR(number) (0x7c0003a6 | ((number)&31) << 16 | ((number) >> 5) << 11)
#define MFLR_R0 0x7c0802a6
#define TRAP_ALWAYS 0x7fe00008
#define HYPERVISOR_CALL 0x44000022
#define HARMLESS_MSR_BITS (MSR_EE | MSR_SE | MSR_FP | MSR_VEC | MSR_VSX | MSR_FE0 | MSR_FE1)

enum verdict {
	STEP,
	EMULATED,
	LEAVES_KERNEL,
	UNSAFE,
};

/* Only this has been tried: a guest with the radix MMU, whose traps do nothing but call us. */
enum pitrace_obstacle pi_arch_kernel_obstacle(void)
{
	bool tried = firmware_has_feature(FW_FEATURE_LPAR) && radix_enabled() &&
		     !context_tracking_enabled() && !IS_ENABLED(CONFIG_PREEMPTION) &&
		     !IS_ENABLED(CONFIG_TRACE_IRQFLAGS) &&
		     !IS_ENABLED(CONFIG_PPC_IRQ_SOFT_MASK_DEBUG);

	return tried ? PITRACE_OBSTACLE_NONE : PITRACE_OBSTACLE_PLATFORM;
}

bool pi_arch_in_kernel_trace(const struct pi_task *task)
{
	return task->arch.stepping;
}

bool pi_arch_start_kernel(struct pi_task *task)
{
	struct pi_arch_task *arch = &task->arch;

	if (READ_ONCE(task->detaching))
		return false;
	arch->stepping = true;
	arch->kernel_pending = false;
	arch->kernel.address = 0;
	pi_budget_start(&arch->budget);
	pi_reservation_drop(&arch->kernel_reservation);
	pi_record_gap(task, PITRACE_GAP_KERNEL_ENTRY, DIVERTED);
	return true;
}

void pi_arch_stop_kernel(struct pi_task *task, enum pitrace_gap reason)
{
	struct pi_arch_task *arch = &task->arch;

	if (!arch->stepping)
		return;
	pi_record_gap(task, reason, DIVERTED);
	arch->stepping = false;
	arch->kernel_pending = false;
	arch->unmasking = false;
	arch->hidden_until = 0;
}

static void end_pending(struct pi_task *task, const struct pt_regs *regs)
{
	if (task->arch.kernel_pending)
		pi_insn_record(task, regs, NULL, PITRACE_IN_KERNEL | PITRACE_COMPLETED);
	task->arch.kernel_pending = false;
}

static enum verdict write_msr(struct pt_regs *regs, unsigned long msr)
{
	if (!(msr & MSR_RI))
		return LEAVES_KERNEL;
	if (((msr ^ regs->msr) & ~HARMLESS_MSR_BITS) ||
	    (!(msr & MSR_EE) && !arch_irq_disabled_regs(regs)))
		return UNSAFE;
	/* The trap's own exit keeps PACA_IRQ_HARD_DIS set only if MSR_EE is off. */
	regs_set_return_msr(regs, msr & ~MSR_SE);
	return EMULATED;
}

/* kprobes through ftrace take any trace interrupt inside their handler for their own. */
static bool calls_ftrace(const struct pi_insn *insn)
{
	const u32 branch_and_link = 0x48000001, form = 0xfc000003;

	return insn->words[0] == MFLR_R0 && (insn->words[1] & form) == branch_and_link;
}

/* Changes the registers only when it says EMULATED, and then leaves the program counter. */
static enum verdict guard_interrupts(struct pi_arch_task *arch, struct pt_regs *regs)
{
	const struct pi_insn *insn = &arch->kernel;
	unsigned long *operand = &regs->gpr[TARGET(insn->words[0])];
	const unsigned long ee_ri = MSR_EE | MSR_RI;

	switch (WITHOUT_TARGET(insn->words[0])) {
	case LOAD_PENDING:
		/* Interrupts that stepping held up come right after the unmasking, unstepped. */
		arch->unmasking = WITHOUT_TARGET(insn->words[3]) == STORE_MASK;
		if (!arch->unmasking)
			return STEP;
		*operand = 0;
		return EMULATED;
	case STORE_MASK:
		if ((u8)*operand != IRQS_ENABLED)
			return STEP;
		arch->unmasking = false;
		irq_soft_mask_regs_set_state(regs, IRQS_ENABLED);
		regs_set_return_msr(regs, regs->msr | MSR_EE);
		return EMULATED;
	case STORE_PENDING:
		return (*operand & PACA_IRQ_HARD_DIS) && !(regs->msr & MSR_EE) ? STEP : UNSAFE;
	case MFMSR:
		*operand = regs->msr;
		return EMULATED;
	case MTMSRD:
		return write_msr(regs, *operand);
	case MTMSRD_EE_RI:
		return write_msr(regs, (regs->msr & ~ee_ri) | (*operand & ee_ri));
	case STORE_EXIT_STACK:
		return LEAVES_KERNEL;
	case MTSPR(SPRN_SRR0):
	case MTSPR(SPRN_SRR1):
		return UNSAFE;
	default:
		return !insn->code_bytes || insn->words[0] == TRAP_ALWAYS || calls_ftrace(insn)
			       ? UNSAFE
			       : STEP;
	}
}

static enum verdict prepare(struct pi_arch_task *arch, struct pt_regs *regs)
{
	enum verdict verdict = guard_interrupts(arch, regs);

	if (verdict == EMULATED)
		regs_add_return_ip(regs, PI_INSN_BYTES);
	if (verdict != STEP)
		return verdict;
	switch (pi_reservation_before(&arch->kernel_reservation, &arch->kernel, regs)) {
	case PI_EMULATED:
		return EMULATED;
	case PI_PAGE_FAULT:
		return UNSAFE;
	default:
		return STEP;
	}
}

/* The driver's own code is left out, and so is the way from one thread to the next. */
static bool is_hidden(struct pi_task *task, const struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;

	if (task->thread != current || (arch->hidden_until && regs->nip != arch->hidden_until))
		return true;
	arch->hidden_until = 0;
	if (!pi_is_own(regs->nip))
		return false;
	end_pending(task, regs);
	arch->hidden_until = regs->link;
	pi_record(task, PITRACE_OWN_CALL, DIVERTED, arch->hidden_until, 0);
	return true;
}

static bool must_stop(struct pi_task *task, const struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;
	bool detaching = READ_ONCE(task->detaching);

	if (arch->unmasking ||
	    !(detaching || pi_budget_spent(&arch->budget, !arch_irq_disabled_regs((void *)regs))))
		return false;
	end_pending(task, regs);
	pi_arch_stop_kernel(task, detaching ? PITRACE_GAP_OUTSIDE_FUNCTION : PITRACE_GAP_BUDGET);
	return true;
}

/* A hypervisor call returns without a trap, so the instruction after it is not seen. */
static void note_hypervisor_call(struct pi_task *task, const struct pt_regs *regs)
{
	const struct pi_insn *insn = &task->arch.kernel;
	struct pt_regs returned;

	if (!task->arch.kernel_pending || insn->words[0] != HYPERVISOR_CALL ||
	    regs->nip == insn->address + PI_INSN_BYTES)
		return;
	returned = *regs;
	returned.nip = insn->address + PI_INSN_BYTES;
	end_pending(task, &returned);
	pi_record(task, PITRACE_GAP, DIVERTED, PITRACE_GAP_HYPERVISOR, 1);
}

/* Deals with the next instruction. An unsafe one is recorded as pending, and the gap drops it. */
static enum verdict visit(struct pi_task *task, struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;
	enum verdict verdict;

	pi_insn_read_kernel(&arch->kernel, regs->nip);
	if (!is_hidden(task, regs)) {
		pi_insn_record(task, regs, &arch->kernel,
			       PITRACE_IN_KERNEL | (arch->kernel_pending ? PITRACE_COMPLETED : 0));
		arch->kernel_pending = true;
	}
	verdict = prepare(arch, regs);
	if (verdict == LEAVES_KERNEL)
		pi_arch_stop_kernel(task, PITRACE_GAP_KERNEL_ENTRY);
	else if (verdict == UNSAFE)
		pi_arch_stop_kernel(task, PITRACE_GAP_UNSAFE_INSTRUCTION);
	return verdict;
}

/* The kernel has cleared MSR_SE, so stepping ends unless it is set again. */
void pi_kernel_trap(struct pi_task *task, struct pt_regs *regs)
{
	struct pi_arch_task *arch = &task->arch;
	enum verdict verdict = EMULATED;

	if (task->thread == current)
		arch->flag_in_frame = false;
	if (!arch->stepping)
		return;
	hard_irq_disable();
	note_hypervisor_call(task, regs);
	pi_reservation_after(&arch->kernel_reservation, regs);
	while (verdict == EMULATED && !must_stop(task, regs))
		verdict = visit(task, regs);
	if (verdict != STEP)
		return;
	if (arch->kernel.words[0] == PI_PAUSE_WORD)
		regs->gpr[3] = true;
	else
		regs_set_return_msr(regs, regs->msr | MSR_SE);
}

bool pi_arch_switch_out(struct pi_task *task, bool stepped, bool preempted)
{
	struct pi_arch_task *arch = &task->arch;

	arch->budget.yielded_at = 0;
	if (!arch->stepping)
		return arch->flag_in_frame;
	if (!stepped) {
		arch->flag_in_frame = true;
	} else if (preempted && pi_budget_preempted(&arch->budget)) {
		pi_arch_stop_kernel(task, PITRACE_GAP_PREEMPTED);
	} else {
		arch->hidden_until = 0;
		arch->resume_at_switch = true;
	}
	return arch->flag_in_frame;
}

bool pi_arch_switch_in(struct pi_task *task)
{
	pi_user_switch_in(task);
	if (!task->arch.resume_at_switch)
		return false;
	task->arch.resume_at_switch = false;
	pi_record_gap(task, PITRACE_GAP_SWITCH, DIVERTED);
	return true;
}

void pi_arch_fork(struct pi_task *child, const struct pi_task *parent)
{
	child->arch.in_syscall = true;
	if (parent->arch.stepping && pi_task_recording(child))
		child->arch.stepping = child->arch.resume_at_switch = true;
}

/* Not reached: see PI_ARCH_STEPS_HANDLERS. */
void pi_arch_enter_kernel_function(struct pi_task *task, struct pt_regs *regs,
				   unsigned long address)
{
}

void pi_kernel_fault(struct pi_probe *probe, unsigned long address, const struct pt_regs *regs)
{
	struct pi_task *task = probe->task;

	if (!(task->session->flags & PITRACE_KERNEL) || !pi_task_recording(task))
		return;
	if (user_mode(regs)) {
		pi_record(task, PITRACE_FAULT, PITRACE_IN_KERNEL, TRAP(regs), address);
		pi_probe_step_kernel(probe);
	} else if ((regs->msr & MSR_SE) && task->arch.kernel_pending) {
		pi_record(task, PITRACE_FAULT, PITRACE_IN_KERNEL, TRAP(regs), address);
		pi_record_gap(task, PITRACE_GAP_NESTED_FAULT, PITRACE_IN_KERNEL);
	}
}
