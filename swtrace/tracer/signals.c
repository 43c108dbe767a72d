/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/tracer/inject.h"
#include "swtrace/tracer/stops.h"

#define BIT(signal) (1ULL << ((signal)-1))
#define FAULTS (BIT(SIGTRAP) | BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE))
#define PEEK_BATCH 16

static uint64_t get_mask(const struct thread *thread)
{
	uint64_t mask = 0;

	ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), &mask);
	return mask;
}

static void set_mask(const struct thread *thread, uint64_t mask)
{
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask);
}

bool signal_blocks_trap(const struct thread *thread)
{
	return get_mask(thread) & BIT(SIGTRAP);
}

void signal_open_mask(struct thread *thread)
{
	if (thread->signal.mask_state != MASK_UNKNOWN)
		return;
	thread->signal.mask = get_mask(thread);
	thread->signal.mask_state =
		thread->signal.mask & BIT(SIGTRAP) ? MASK_OPENED : MASK_ALLOWS_TRAP;
	if (thread->signal.mask_state == MASK_OPENED)
		set_mask(thread, thread->signal.mask & ~BIT(SIGTRAP));
}

static void restore_mask(struct thread *thread)
{
	if (thread->signal.mask_state == MASK_OPENED)
		set_mask(thread, thread->signal.mask);
	thread->signal.mask_state = MASK_UNKNOWN;
}

int signal_close_mask(struct thread *thread)
{
	siginfo_t stop;

	restore_mask(thread);
	/* A signal can be handed back at any stop but an event's. The kernel queues it again. */
	if (!thread->signal.held_trap.si_signo ||
	    ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &stop) < 0)
		return 0;
	if (stop.si_code >> 8 == PTRACE_EVENT_STOP && !thread->process->leaving)
		return 0;
	ptrace(PTRACE_SETSIGINFO, thread->tid, NULL, &thread->signal.held_trap);
	thread->signal.held_trap.si_signo = 0;
	if (stop.si_code >> 8 != PTRACE_EVENT_STOP)
		return SIGTRAP;
	tgkill(thread->process->pid, thread->tid, SIGTRAP);
	return 0;
}

void signal_note_own_trap(struct thread *thread)
{
	uint64_t mask;

	thread->process->trap_action_lost |= thread->process->ignores_trap;
	if (thread->run != RUN_FREE || thread->signal.mask_state != MASK_UNKNOWN)
		return;
	/* The trap has unblocked SIGTRAP. A thread that blocks the other faults had blocked it. */
	mask = get_mask(thread) | BIT(SIGTRAP);
	if ((mask & FAULTS) == FAULTS)
		set_mask(thread, mask);
}

static void set_trap_action(struct thread *thread, sighandler_t handler)
{
	const uint64_t action[4] = { (uintptr_t)handler };
	struct system_call call = { SYS_rt_sigaction, { SIGTRAP, 0, 0, sizeof(uint64_t) } };

	inject_call_with(thread, call, 1, action, sizeof(action));
}

void signal_restore_trap_action(struct thread *thread)
{
	if (!thread->process->trap_action_lost)
		return;
	thread->process->trap_action_lost = false;
	set_trap_action(thread, SIG_IGN);
}

bool signal_fault_pending(const struct thread *thread)
{
	struct __ptrace_peeksiginfo_args range = { .nr = PEEK_BATCH };
	siginfo_t queued[PEEK_BATCH];
	long count;

	while ((count = ptrace(PTRACE_PEEKSIGINFO, thread->tid, &range, queued)) > 0) {
		for (long i = 0; i < count; i++)
			if (queued[i].si_code > 0 &&
			    BIT(queued[i].si_signo) & FAULTS & ~get_mask(thread))
				return true;
		range.off += count;
	}
	return false;
}

void signal_deliver(struct thread *thread, const siginfo_t *info)
{
	bool sent_trap = info->si_signo == SIGTRAP && info->si_code <= 0;
	bool held = sent_trap && thread->signal.mask_state == MASK_OPENED;

	if (held)
		thread->signal.held_trap = *info;
	if (held || (sent_trap && thread->process->trap_action_lost)) {
		thread_advance(thread);
		return;
	}
	/* A trap of the program's own unblocks the signal and makes it fatal, as untraced. */
	if (info->si_signo == SIGTRAP && thread->signal.mask_state == MASK_OPENED) {
		thread->signal.mask_state = MASK_UNKNOWN;
		set_trap_action(thread, SIG_DFL);
	}
	breakpoint_lower(thread);
	restore_mask(thread);
	thread->signal.number = info->si_signo;
	thread->signal.pc = thread->cpu.pc;
	thread->signal.sp = thread->cpu.sp;
	thread->must_settle = false;
	thread_interrupt(thread);
	thread_resume(thread, RUN_SIGNAL, PTRACE_CONT, info->si_signo);
}

void signal_delivered(struct thread *thread)
{
	if (thread->cpu.sp == thread->signal.sp)
		return; /* It has no handler. */
	thread->call.restarts = false;
	if (!thread->recording)
		return;
	outlet_transition(thread->outlet, NRM_TRANSITION_SIGNAL, thread->signal.number,
			  thread->signal.pc);
	function_note_handler(thread);
}
