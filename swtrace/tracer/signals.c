/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/recording/events.h"
#include "swtrace/system/proc.h"
#include "swtrace/tracer/inject.h"
#include "swtrace/tracer/stops.h"

#define FAULTS                                                                                 \
	(SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | \
	 SIGNAL_BIT(SIGFPE))
#define PEEK_BATCH 16
/* A thread can have queued two itself: one for the process, and one for itself alone. */
#define MOST_SELF_SENT 2
#define FIRST_QUEUED_SIGNAL 32
#define RUN_FOR_EACH_TICK 3
#define LONGEST_STEPPED_HOLD_NS 50000000
#define LONGEST_HOLD_NS 2000000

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

bool signal_holds_timer(const struct thread *thread)
{
	return thread->signal.held_timer && nrm_now() < thread->signal.hold_until;
}

uint64_t signal_timer_to_block(const struct thread *thread)
{
	return signal_holds_timer(thread) ? thread->signal.held_timer & ~get_mask(thread) : 0;
}

void signal_block(const struct thread *thread, uint64_t signals, bool blocked)
{
	if (signals)
		set_mask(thread,
			 blocked ? get_mask(thread) | signals : get_mask(thread) & ~signals);
}

void signal_open_mask(struct thread *thread)
{
	struct signal_state *state = &thread->signal;

	if (state->held_timer && !signal_holds_timer(thread)) {
		signal_restore_mask(thread);
		state->held_timer = 0;
	}
	if (state->mask_state != MASK_UNKNOWN)
		return;
	state->mask = get_mask(thread);
	state->mask_state = state->mask & SIGNAL_BIT(SIGTRAP) ? MASK_OPENED : MASK_ALLOWS_TRAP;
	if (state->mask_state == MASK_OPENED || state->held_timer)
		set_mask(thread, (state->mask | state->held_timer) & ~SIGNAL_BIT(SIGTRAP));
}

void signal_restore_mask(struct thread *thread)
{
	struct signal_state *state = &thread->signal;

	if (state->mask_state == MASK_OPENED || (state->mask_state && state->held_timer))
		set_mask(thread, state->mask);
	state->mask_state = MASK_UNKNOWN;
}

bool signal_timer_is_blocked(const struct thread *thread)
{
	return thread->signal.held_timer && thread->signal.mask_state != MASK_UNKNOWN;
}

void signal_inherit(struct thread *child, const struct thread *parent)
{
	child->signal.mask = parent->signal.mask;
	child->signal.mask_state = parent->signal.mask_state;
	child->signal.held_timer = parent->signal.held_timer;
}

static bool is_from_timer(const siginfo_t *info)
{
	int signal = info->si_signo;

	return info->si_code == SI_TIMER ||
	       (info->si_code == SI_KERNEL &&
		(signal == SIGALRM || signal == SIGVTALRM || signal == SIGPROF));
}

/*
 * Another task can act as a timer, as Go's scheduler does. A signal that comes again and again
 * while the thread makes no call is not its own, so nothing tells it when that was sent. Only a
 * stepping tracer sees every call.
 */
static bool is_from_ticking_task(struct thread *thread)
{
	struct signal_state *state = &thread->signal;

	if (thread->tracer->accelerator || state->info.si_code > 0 ||
	    state->info.si_signo >= FIRST_QUEUED_SIGNAL)
		return false;
	state->repeats = state->info.si_signo == state->repeated ? state->repeats + 1 : 1;
	state->repeated = state->info.si_signo;
	return state->repeats > MOST_SELF_SENT;
}

void signal_note_call(struct thread *thread)
{
	struct signal_state *state = &thread->signal;

	if (thread->call.made.number == SYS_rt_sigreturn)
		return;
	/* The call may be a raise(), whose handler must have run when it returns. */
	if (!state->hold_outlasts_calls)
		state->hold_until = 0;
	state->repeats = 0;
}

/*
 * A timer that ticks faster than its signals can be delivered would leave the program no time.
 * Ticks merge anyway, so the next waits until the thread has run for a few times what the last
 * took.
 */
void signal_returned(struct thread *thread)
{
	struct signal_state *state = &thread->signal;
	uint64_t longest = thread->tracer->accelerator ? LONGEST_HOLD_NS : LONGEST_STEPPED_HOLD_NS;
	uint64_t now = nrm_now();

	if (!(is_from_timer(&state->info) || is_from_ticking_task(thread)) ||
	    state->info.si_signo == SIGTRAP)
		return;
	state->held_timer = SIGNAL_BIT(state->info.si_signo);
	state->hold_outlasts_calls = is_from_timer(&state->info);
	state->hold_until = now + MIN(RUN_FOR_EACH_TICK * (now - state->time), longest);
}

int signal_close_mask(struct thread *thread)
{
	siginfo_t stop;

	signal_restore_mask(thread);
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
	thread->process->trap_action_lost |= thread->process->ignores_trap;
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
			    SIGNAL_BIT(queued[i].si_signo) & FAULTS & ~get_mask(thread))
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
		thread->signal.mask &= ~SIGNAL_BIT(SIGTRAP);
		set_trap_action(thread, SIG_DFL);
	}
	breakpoint_lower(thread);
	signal_restore_mask(thread);
	call_yield_to_signal(thread, info->si_signo);
	thread->signal.info = *info;
	thread->signal.time = nrm_now();
	thread->signal.pc = thread->cpu.pc;
	thread->signal.sp = thread->cpu.sp;
	thread->must_settle = false;
	thread_interrupt(thread);
	thread_resume(thread, RUN_SIGNAL, PTRACE_CONT, info->si_signo);
}

void signal_record(struct thread *thread)
{
	const siginfo_t *info = &thread->signal.info;
	uint64_t pc = thread->signal.pc;
	struct nrm_event event = event_signal(0, info->si_signo, pc, info->si_code);

	/* A trap comes after its instruction. */
	if (info->si_code > 0 && SIGNAL_BIT(info->si_signo) & FAULTS && info->si_signo != SIGTRAP) {
		const struct insn *insn = step_decode(thread->space, pc);

		event_add_fault(&event, (uintptr_t)info->si_addr, space_mapping(thread->space, pc),
				insn->bytes, insn->length);
	}
	outlet_event(thread->outlet, &event);
}

void signal_delivered(struct thread *thread)
{
	if (thread->cpu.sp == thread->signal.sp)
		return; /* It has no handler. */
	call_end_by_handler(thread);
	if (!thread->recording)
		return;
	signal_record(thread);
	values_record_signal_frame(thread, thread->signal.sp);
	function_note_handler(thread);
}
