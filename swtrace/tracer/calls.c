/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/calls.h"

#include <errno.h>
#include <linux/rseq.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "swtrace/tracer/mappings.h"
#include "swtrace/recording/events.h"
#include "swtrace/system/proc.h"
#include "swtrace/tracer/stops.h"
#include "swtrace/tracer/tasks.h"
#include "swtrace/tracer/stub.h"
#include "swtrace/tracer/yield.h"

#define MAX_ERRNO 4095

static bool is_failure(int64_t result)
{
	return result < 0 && result >= -MAX_ERRNO;
}

static void record_result(struct thread *thread, int64_t result)
{
	struct nrm_event event = event_result(0, thread->call.made.number, result);

	if (thread->call.recorded)
		values_record_result(thread, &event);
	thread->call.recorded = false;
}

static void end_call(struct thread *thread)
{
	if (thread->call.recorded)
		step_record_registers(thread, &thread->step.execution.insn);
	thread->values.until_state = 0;
	/* It returns the registers of what a signal interrupted. */
	if (!thread->call.foreign && thread->call.made.number == SYS_rt_sigreturn)
		thread->call.recorded = false;
	record_result(thread, cpu_call_result(&thread->cpu));
	thread->call.restarts = false;
}

static bool kernel_will_restart(const struct cpu *cpu)
{
	struct system_call call;

	cpu_system_call(cpu, &call);
	return call.number >= 0 && result_asks_for_restart(cpu_call_result(cpu));
}

bool call_will_restart(const struct thread *thread)
{
	return thread->call.in_stub || kernel_will_restart(&thread->cpu);
}

/* Returns whether the call goes on. */
static bool arrange(struct thread *thread, bool woken)
{
	struct call_state *call = &thread->call;
	enum restart_outcome outcome;

	if (call->foreign)
		return kernel_will_restart(&thread->cpu);
	call->cut.woken = woken;
	call->cut.may_poll =
		thread->process->filter && filter_allows_always(thread->process, SYS_ppoll);
	call->cut.without_stub = call->dispatched;
	outcome = restart_arrange(thread->tid, &thread->cpu, &call->cut);
	call->in_stub = outcome == RESTART_IN_STUB;
	thread->cpu_changed |= outcome != RESTART_UNTOUCHED;
	thread_store_cpu(thread); /* A rescue must find the registers that go with the stack. */
	return call_will_restart(thread);
}

void call_sight(struct thread *thread)
{
	restart_sight(thread->tid, &thread->call.sighting);
	thread->call.unwatched = true;
}

void call_undo_interruption(struct thread *thread)
{
	struct call_state *call = &thread->call;

	if (call->postponed) {
		cpu_prepare_call(&thread->cpu, &call->made);
		call->postponed = false;
		thread->cpu_changed = true;
	} else if (call->unwatched) {
		call->filters_known = false;
		filter_catch_up(thread);
		restart_identify(thread->tid, &thread->cpu, &call->sighting, &call->cut);
		call->sighting.asleep = call->unwatched = call->foreign = false;
		arrange(thread, true);
	} else if (call_will_restart(thread) && !arrange(thread, true)) {
		end_call(thread);
	}
}

void call_yield_to_signal(struct thread *thread, int signal)
{
	if (!thread->call.in_stub || !restart_yield_to_signal(thread->tid, &thread->cpu, signal))
		return;
	thread->call.in_stub = false;
	thread->cpu_changed = true;
	if (!call_will_restart(thread))
		end_call(thread);
}

/* With SA_RESTART the call has no result: its instruction runs again after the handler. */
void call_end_by_handler(struct thread *thread)
{
	const struct insn *insn = &thread->step.execution.insn;
	uint64_t returns_to;

	if (thread->call.restarts &&
	    space_read(thread->space, cpu_signal_context(&thread->cpu) + host_arch.context_pc,
		       &returns_to, sizeof(returns_to)) &&
	    returns_to == insn->address + insn->length)
		record_result(thread, -EINTR);
	thread->call.restarts = thread->call.recorded = false;
}

/* `next` is the address after the call's instruction. */
static void identify_call(struct thread *thread, uint64_t next)
{
	struct execution *step = &thread->step.execution;

	if (step->insn.address + step->insn.length != next ||
	    (step->insn.kind != INSN_SYSCALL && step->insn.kind != INSN_FOREIGN_SYSCALL))
		step->insn = *step_decode(thread->space, next - host_arch.syscall_length);
	step->access_count = 0;
	step->hint.form = 0;
	thread->call.foreign = step->insn.kind != INSN_SYSCALL;
}

/* A thread that was attached in the middle of a call enters the stub's, not its own. */
static void read_call(struct thread *thread)
{
	struct call_state *call = &thread->call;
	struct cpu own = thread->cpu;

	if (!call->in_stub || stub_leave(thread->tid, &own, &call->cut) == STUB_NOT_ENTERED) {
		call->cut = (struct cut_call){ .began = nrm_now() };
		cpu_system_call(&own, &call->cut.made);
	}
	call->made = call->cut.made;
	identify_call(thread, own.pc);
}

static void record_call(struct thread *thread)
{
	const struct system_call *made = &thread->call.made;
	struct nrm_event event = event_syscall(0, made->number, made->args);

	thread->call.recorded = thread_in_scope(thread);
	if (!thread->call.recorded)
		return;
	step_record(thread, &thread->step.execution);
	outlet_event(thread->outlet, &event);
}

static bool makes_task(const struct thread *thread)
{
	int64_t number = thread->call.foreign ? -1 : thread->call.made.number;

#ifdef SYS_fork
	if (number == SYS_fork || number == SYS_vfork)
		return true;
#endif
	return number == SYS_clone || number == SYS_clone3;
}

void call_entered(struct thread *thread)
{
	breakpoint_lower(thread);
	thread->call.unwatched = false;
	if (!thread->call.restarts) {
		read_call(thread);
		signal_note_call(thread);
		if (yield_before_call(thread))
			return;
		record_call(thread);
		filter_before_call(thread);
		mappings_before_call(thread);
	}
	thread->call.restarts = false;
	/* Linux starts such a call again whenever a signal is pending, as a timer's would be. */
	if (makes_task(thread) && signal_timer_is_blocked(thread))
		thread_resume(thread, RUN_IN_CALL, PTRACE_SYSCALL, 0);
	else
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
		if (thread_in_scope(thread))
			signal_returned(thread);
	}
	filter_after_call(thread, failed);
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

void call_watch_before(struct thread *thread, const struct system_call *made)
{
	thread->call.made = *made;
	thread->call.foreign = false;
	mappings_before_call(thread);
}

void call_watch_after(struct thread *thread, int64_t result)
{
	mappings_after_call(thread, result, is_failure(result));
	if (!thread->call.foreign)
		follow_task(thread, is_failure(result));
}

/* Returns whether the call goes on. */
static bool continue_if_cut(struct thread *thread, bool woken)
{
	/* The kernel acts on a restart code only on its way through signal handling. */
	thread->call.restarts = arrange(thread, woken);
	thread->must_settle |= thread->call.restarts;
	return thread->call.restarts;
}

void call_returned(struct thread *thread)
{
	thread->run = RUN_IDLE;
	thread->must_settle |= host_arch.call_stops_hide_register;
	if (!continue_if_cut(thread, thread->process->leaving)) {
		int64_t result = cpu_call_result(&thread->cpu);

		if (mappings_make_room(thread, result))
			return;
		end_call(thread);
		call_watch_after(thread, result);
	}
	thread_advance(thread);
}

void call_adopt(struct thread *thread, const struct system_call *made, uint64_t entry_time)
{
	struct call_state *call = &thread->call;

	call->made = *made;
	call->cut = (struct cut_call){ .made = *made, .began = entry_time };
	call->recorded = thread_in_scope(thread);
	call->unwatched = false;
	identify_call(thread, thread->cpu.pc);
	if (!continue_if_cut(thread, true))
		end_call(thread);
}
