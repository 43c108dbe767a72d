/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/calls.h"

#include <errno.h>
#include <linux/rseq.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "swtrace/tracer/mappings.h"
#include "swtrace/system/proc.h"
#include "swtrace/tracer/stops.h"
#include "swtrace/tracer/tasks.h"
#include "swtrace/tracer/yield.h"

/* The kernel's own codes, which a program never sees. */
#define ERESTARTSYS 512
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define MAX_ERRNO 4095
#define EPOLL_TIMEOUT_ARGUMENT 3
#define NS_PER_MS 1000000

/* These fail with EINTR, having done nothing, even when no handler runs: see signal(7). */
static bool never_restarts(int64_t number)
{
	switch (number) {
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_rt_sigtimedwait:
#ifdef SYS_semop
	case SYS_semop:
#endif
	case SYS_semtimedop:
	case SYS_io_getevents:
	case SYS_io_uring_enter:
	/* On sockets with a timeout. */
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_read:
	case SYS_readv:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_write:
	case SYS_writev:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
		return true;
	default:
		return false;
	}
}

/*
 * A traced thread is woken by interrupts and by signals that it ignores. With this code the kernel
 * restarts the call unless a handler runs, and that is when an untraced thread sees EINTR.
 */
void call_undo_interruption(struct thread *thread)
{
	struct system_call call;

	if (thread->call.postponed) {
		cpu_prepare_call(&thread->cpu, &thread->call.made);
		thread->call.postponed = false;
		thread->cpu_changed = true;
		return;
	}
	cpu_system_call(&thread->cpu, &call);
	if (cpu_call_result(&thread->cpu) != -EINTR || !cpu_is_native(&thread->cpu) ||
	    !never_restarts(call.number))
		return;
	cpu_set_call_error(&thread->cpu, ERESTARTNOHAND);
	thread->cpu_changed = true;
}

bool call_will_restart(const struct thread *thread)
{
	uint64_t code = -(uint64_t)cpu_call_result(&thread->cpu);
	struct system_call call;

	if (code != ERESTARTSYS && code != ERESTARTNOINTR && code != ERESTARTNOHAND &&
	    code != ERESTART_RESTARTBLOCK)
		return false;
	cpu_system_call(&thread->cpu, &call);
	return call.number >= 0;
}

/* Otherwise signals that the program ignores could put the timeout off for ever. */
static void shorten_timeout(struct thread *thread)
{
	int timeout = (int)thread->call.made.args[EPOLL_TIMEOUT_ARGUMENT];
	int64_t waited = (int64_t)(nrm_now() - thread->call.time) / NS_PER_MS;

	if (thread->call.foreign || timeout <= 0 ||
	    (thread->call.made.number != SYS_epoll_wait &&
	     thread->call.made.number != SYS_epoll_pwait))
		return;
	cpu_set_call_argument(&thread->cpu, EPOLL_TIMEOUT_ARGUMENT, MAX(timeout - waited, 0));
	thread->call.shortened = thread->cpu_changed = true;
}

static void identify_call(struct thread *thread)
{
	struct execution *step = &thread->step.execution;

	if (step->insn.address + step->insn.length != thread->cpu.pc ||
	    (step->insn.kind != INSN_SYSCALL && step->insn.kind != INSN_FOREIGN_SYSCALL))
		step->insn = *step_decode(thread->space, thread->cpu.pc - host_arch.syscall_length);
	step->access_count = 0;
	thread->call.foreign = step->insn.kind != INSN_SYSCALL;
}

static void record_call(struct thread *thread)
{
	const struct execution *step = &thread->step.execution;

	if (!thread_in_scope(thread))
		return;
	step_record(thread, step);
	outlet_transition(thread->outlet, NRM_TRANSITION_SYSCALL, thread->call.made.number,
			  step->insn.address);
}

static bool sets_filter(const struct thread *thread)
{
	const struct system_call *call = &thread->call.made;

	return !thread->call.foreign &&
	       (call->number == SYS_seccomp ||
		(call->number == SYS_prctl && call->args[0] == PR_SET_SECCOMP));
}

void call_entered(struct thread *thread)
{
	breakpoint_lower(thread);
	if (thread->call.restarts) {
		shorten_timeout(thread);
	} else {
		cpu_system_call(&thread->cpu, &thread->call.made);
		thread->call.time = nrm_now();
		identify_call(thread);
		if (yield_before_call(thread))
			return;
		record_call(thread);
		/* A filter may apply to all threads before the call returns. */
		thread->process->own_seccomp |= sets_filter(thread);
		mappings_before_call(thread);
	}
	thread->call.restarts = false;
	thread_resume(thread, RUN_IN_CALL, PTRACE_SYSCALL, signal_close_mask(thread));
}

static void follow_name(struct thread *thread)
{
	g_autofree char *name = proc_thread_name(thread->tid);

	if (!name)
		return;
	outlet_change(thread->outlet, NRM_TASK_NAME, 0, name);
	thread_store_names(thread);
}

static void follow_task(struct thread *thread, bool failed)
{
	const uint64_t *args = thread->call.made.args;
	struct process *process = thread->process;
	int64_t number = thread->call.made.number;
	uint64_t handler;

	if (number == SYS_rt_sigreturn && thread_in_scope(thread)) {
		outlet_transition(thread->outlet, NRM_TRANSITION_SIGNAL_RETURN, 0, thread->cpu.pc);
		function_check_return(thread);
	}
	if (sets_filter(thread))
		process->own_seccomp = proc_has_own_seccomp(thread->tid);
	if (failed)
		return;
	if (number == SYS_prctl && args[0] == PR_SET_NAME)
		follow_name(thread);
	if (number == SYS_prctl && args[0] == PR_SET_SYSCALL_USER_DISPATCH)
		thread->call.dispatched = args[1] != PR_SYS_DISPATCH_OFF;
	if (number == SYS_rseq)
		thread->sequence.rseq_pointer = args[2] & RSEQ_FLAG_UNREGISTER
							? 0
							: args[0] + offsetof(struct rseq, rseq_cs);
	if (number == SYS_rt_sigaction && (int)args[0] == SIGTRAP && args[1] &&
	    space_read(thread->space, args[1], &handler, sizeof(handler))) {
		process->ignores_trap = handler == (uintptr_t)SIG_IGN;
		process->trap_action_lost = false;
	}
}

void call_returned(struct thread *thread)
{
	int64_t result = cpu_call_result(&thread->cpu);
	bool failed = result < 0 && result >= -MAX_ERRNO;

	thread->run = RUN_IDLE;
	thread->space->epoch++;
	if (thread->call.shortened) {
		cpu_set_call_argument(&thread->cpu, EPOLL_TIMEOUT_ARGUMENT,
				      thread->call.made.args[EPOLL_TIMEOUT_ARGUMENT]);
		thread->call.shortened = false;
		thread->cpu_changed = true;
	}
	if (!thread->call.foreign)
		call_undo_interruption(thread);
	if (call_will_restart(thread)) {
		/* The kernel acts on a restart code only on its way through signal handling. */
		thread->call.restarts = thread->must_settle = true;
		thread_advance(thread);
		return;
	}
	if (mappings_make_room(thread, result))
		return;
	if (thread_in_scope(thread))
		step_record_registers(thread, &thread->step.execution.insn);
	mappings_after_call(thread, result, failed);
	if (!thread->call.foreign)
		follow_task(thread, failed);
	thread_advance(thread);
}
