// SPDX-License-Identifier: MIT
/* The tracer may have been in the middle of a stop, so the kernel is asked how each thread is. */
#include "swtrace/tracer/rescue.h"

#include <unistd.h>

#include "libnrm/writer.h"
#include "swtrace/system/proc.h"
#include "swtrace/tracer/stops.h"

#define PAUSE_US 1000
#define MOST_PAUSES 10000

/* The event of a stop, or 0. */
static int event_of(const siginfo_t *stop)
{
	return stop->si_code > 0 ? stop->si_code >> 8 : 0;
}

static bool is_own_trap(struct thread *thread, const siginfo_t *stop)
{
	switch (stop->si_signo == SIGTRAP ? arch_trap_kind(stop) : TRAP_KIND_OTHER) {
	case TRAP_KIND_STEP:
		return !cpu_steps_itself(&thread->cpu);
	case TRAP_KIND_HARDWARE:
		return true;
	case TRAP_KIND_SOFTWARE:
		return breakpoint_claim(thread) || breakpoint_exists(thread->space, thread->cpu.pc);
	default:
		return false;
	}
}

/* A child that is not yet known has a copy of its parent's breakpoints. */
static void clean_new_child(const struct thread *parent)
{
	unsigned long child;
	siginfo_t stop;

	if (ptrace(PTRACE_GETEVENTMSG, parent->tid, NULL, &child) < 0)
		return;
	while (ptrace(PTRACE_GETSIGINFO, (pid_t)child, NULL, &stop) < 0 &&
	       !proc_thread_has_ended((pid_t)child) &&
	       ptrace(PTRACE_INTERRUPT, (pid_t)child, NULL, NULL) == 0)
		usleep(PAUSE_US);
	breakpoints_erase(parent->space, (pid_t)child);
}

/* A detach is like a signal: at a call's entry it would cut the call short, with nobody there. */
static void run_to_exit(struct thread *thread, const struct __ptrace_syscall_info *entry)
{
	struct call_state *call = &thread->call;

	if (!call->restarts) {
		call->cut = (struct cut_call){ .began = nrm_now() };
		cpu_system_call(&thread->cpu, &call->cut.made);
		call->foreign = entry->arch != host_arch.audit_id;
	}
	thread->run = RUN_IN_CALL;
	signal_restore_mask(thread);
	thread_interrupt(thread);
	ptrace(PTRACE_SYSCALL, thread->tid, NULL, 0);
}

static void let_call_go_on(struct thread *thread, bool at_exit, int signal)
{
	if (thread->call.postponed) {
		call_undo_interruption(thread);
	} else if (at_exit && thread->run == RUN_IN_CALL && !thread->call.foreign) {
		thread->call.cut.woken = true;
		thread->cpu_changed |=
			restart_arrange(thread->tid, &thread->cpu, &thread->call.cut);
	} else {
		thread_store_cpu(thread);
		restart_thread(thread->tid, &thread->call.sighting, signal);
	}
}

/* False while the thread has yet to stop. */
static bool release(struct thread *thread)
{
	struct __ptrace_syscall_info call = { 0 };
	int event, signal = 0, held;
	siginfo_t stop;

	if (ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &stop) < 0 ||
	    !cpu_read(thread->tid, &thread->cpu))
		return ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL) < 0 ||
		       proc_thread_has_ended(thread->tid);
	event = event_of(&stop);
	thread->cpu_changed = false;
	if (event == PTRACE_EVENT_STOP && signal_fault_pending(thread)) {
		ptrace(PTRACE_CONT, thread->tid, NULL, 0);
		return false;
	}
	ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof(call), &call);
	if (call.op == PTRACE_SYSCALL_INFO_ENTRY && !thread->call.postponed) {
		breakpoints_erase(thread->space, thread->tid); /* The call may be a fork. */
		run_to_exit(thread, &call);
		return false;
	}
	if (thread->tracer->accelerator)
		thread->tracer->accelerator->rescue(thread);
	if (thread->run == RUN_STEP)
		step_hide(thread, thread->cpu.pc != thread->step.execution.insn.address);
	if (!event && stop.si_code != SYSCALL_STOP && !is_own_trap(thread, &stop))
		signal = stop.si_signo;
	if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_CLONE)
		clean_new_child(thread);
	if (event != PTRACE_EVENT_EXEC)
		breakpoints_erase(thread->space, thread->tid);
	breakpoints_set_hardware(thread, NULL, 0);
	if (!event || event == PTRACE_EVENT_STOP)
		let_call_go_on(thread, call.op == PTRACE_SYSCALL_INFO_EXIT, signal);
	thread_store_cpu(thread);
	held = signal ? 0 : signal_close_mask(thread);
	signal_restore_mask(thread);
	ptrace(PTRACE_DETACH, thread->tid, NULL, signal ?: held);
	return true;
}

void rescue_threads(struct tracer *tracer)
{
	unsigned int waiting = 1;
	GHashTableIter threads;
	struct thread *thread;

	g_hash_table_iter_init(&threads, tracer->threads);
	while (g_hash_table_iter_next(&threads, NULL, (void **)&thread)) {
		thread->process->leaving = true;
		thread->ending = false;
		restart_sight(thread->tid, &thread->call.sighting);
		thread_interrupt(thread);
	}
	/* Only a thread that is stuck in the kernel is given up on, not one that waits for a CPU.
	 */
	for (unsigned int pauses = 0; waiting && pauses < MOST_PAUSES; pauses++) {
		waiting = 0;
		g_hash_table_iter_init(&threads, tracer->threads);
		while (g_hash_table_iter_next(&threads, NULL, (void **)&thread)) {
			thread->ending = thread->ending || release(thread);
			waiting += !thread->ending;
			if (!thread->ending && proc_state(thread->tid, thread->tid, NULL) == 'R')
				pauses = 0;
		}
		if (waiting)
			usleep(PAUSE_US);
	}
}
