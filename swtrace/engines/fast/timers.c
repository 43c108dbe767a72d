/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/timers.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "swtrace/engines/fast/visit.h"
#include "swtrace/system/proc.h"
#include "swtrace/tracer/filter.h"

#define RUN_FOR_EACH_STOPPED 2
#define LONGEST_HOLD_NS 2000000

/* The runtime unblocks it before any system call, so it must not be past that point. */
static bool can_hold(const struct visit *visit)
{
	const struct thread *thread = visit->thread;

	return visit->residence && !visit->evicted && !thread->process->leaving &&
	       !thread->process->forbids_clock &&
	       thread->cpu.pc - visit->residence->view->copy->origin >= CHUNK_BYTES &&
	       filter_allows_always(thread->process, SYS_rt_sigprocmask);
}

bool timers_hold(struct thread *thread, const siginfo_t *info)
{
	struct visit *visit = visit_of(thread);
	uint64_t now = nrm_now(), bit = SIGNAL_BIT(info->si_signo), inside, owed, mask;

	if (!signal_is_from_timer(info))
		return false;
	inside = visit->time_inside + (visit->residence ? now - visit->began : 0);
	owed = MIN(RUN_FOR_EACH_STOPPED * (now - visit->last_timer - inside), LONGEST_HOLD_NS);
	if (inside >= owed || now - visit->last_timer > LONGEST_HOLD_NS || !can_hold(visit) ||
	    ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), &mask) < 0) {
		visit->last_timer = visit->began = now;
		visit->time_inside = 0;
		return false;
	}
	visit->slots->held_until =
		translator_clock() + clock_ticks_in(fast_of(thread->tracer)->clock, owed - inside);
	visit->slots->held |= bit;
	mask |= bit;
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask);
	/* The kernel queues a blocked signal again. */
	ptrace(PTRACE_CONT, thread->tid, NULL, info->si_signo);
	return true;
}

void timers_release(const struct thread *thread, uint64_t held)
{
	uint64_t mask;

	if (!held || ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), &mask) < 0)
		return;
	mask &= ~held;
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask);
}
