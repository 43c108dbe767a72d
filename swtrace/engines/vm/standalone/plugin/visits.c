/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/standalone/plugin/visits.h"

#include <signal.h>
#include <sys/wait.h>

#include "common/crash.h"

#define LAST_ERRNO 4095

static bool is_call(const struct system_call *call, int number)
{
	return call->insn && call->number == (uint64_t)number;
}

/* Takes up again what the handler interrupted. */
static void return_from_handler(struct guest_task *task)
{
	task_tell(task, NRM_EVENT_TRANSITION, NUMBERS(NRM_TRANSITION_SIGNAL_RETURN));
	callers_signal(&task->callers, NRM_TRANSITION_SIGNAL_RETURN, 0);
	task->scope.handler_depth -= task->scope.handler_depth > 0;
	task->visit.call.insn = NULL;
	if (task->handler_count)
		task->visit = task->handlers[--task->handler_count % MAX_HANDLER_DEPTH];
}

void visit_by_call(struct guest_task *task, const struct block *block)
{
	struct nrm_event event = { .syscall = { NRM_TRANSITION_SYSCALL,
						api_register(isa->calls.number) } };
	struct system_call *call = &task->visit.call;

	if (task->is_32_bit)
		return;
	task->visit = (struct kernel_visit){
		.call = { block_last(block), block->end, event.syscall.number, { 0 } },
		.interrupted = block->end,
	};
	for (unsigned int i = 0; i < NRM_SYSCALL_ARGUMENTS; i++)
		call->arguments[i] = event.syscall.arguments[i] =
			api_register(isa->calls.arguments[i]);
	task_tell(task, NRM_EVENT_TRANSITION, event.numbers);
	if (is_call(call, isa->calls.munmap))
		space_unmap(task->space, call->arguments[0], call->arguments[1],
			    task_may_tell(task));
	else if (is_call(call, isa->calls.sigreturn))
		return_from_handler(task);
}

void visit_by_exception(struct guest_task *task, const struct exception *exception,
			const struct qemu_insn *cut, uint32_t region)
{
	task->visit = (struct kernel_visit){
		.interrupted = exception->interrupted,
		.data_address = exception->data_address,
		.faulted = exception->kind == EXCEPTION_FAULT ? cut : NULL,
		.faulted_region = region,
	};
}

static void tell_signal(struct guest_task *task, uint64_t signal)
{
	const struct kernel_visit *visit = &task->visit;
	struct nrm_event event = { .signal = { NRM_TRANSITION_SIGNAL, signal, visit->interrupted,
					       visit->signal_code } };

	if (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE) {
		event.signal.data_address = visit->data_address;
		if (visit->faulted)
			record_name_fault(&event, visit->faulted_region, visit->faulted);
	}
	task_tell(task, NRM_EVENT_TRANSITION, event.numbers);
}

/* Freeing a process's memory takes so long that --last would keep nothing of the crash. */
static void hide_ending(struct guest_task *task)
{
	if (!machine.shared->keeps_last || machine.shared->user_only || task->ends_unseen)
		return;
	task->ends_unseen = true;
	if (task_is_in_view(task) && task_may_tell(task))
		record_event(NRM_EVENT_GAP, NUMBERS(NRM_GAP_UNSTEPPABLE),
			     "the kernel's ending of a crashed process");
}

/* On aarch64 the kernel's stack is out of reach, so the signal is known only by the exit status. */
static void begin_crash(struct guest_task *task, uint64_t address)
{
	siginfo_t information;

	machine_read(address, &information, offsetof(siginfo_t, si_pid));
	task->visit.signal_code = information.si_code;
	task->visit.owes_signal = !information.si_signo;
	if (information.si_signo)
		tell_signal(task, information.si_signo);
	hide_ending(task);
}

void visit_follow_hook(struct guest_task *task, enum vm_hook hook)
{
	uint64_t argument = api_register(isa->arguments[0]);

	if (hook == VM_HOOK_CRASH || hook == VM_HOOK_CRASH_RENAMED)
		begin_crash(task, argument);
	if (hook != VM_HOOK_EXIT || !WIFSIGNALED(argument))
		return;
	if (task->visit.owes_signal)
		tell_signal(task, WTERMSIG(argument));
	if (signal_is_crash(WTERMSIG(argument)))
		hide_ending(task);
}

/* The result of a call that the signal interrupted is in the handler's frame, so it comes later. */
static void begin_handler(struct guest_task *task)
{
	struct kernel_visit *visit = &task->visit;

	tell_signal(task, api_register(isa->arguments[0]));
	callers_signal(&task->callers, NRM_TRANSITION_SIGNAL, visit->interrupted);
	visit->signals--;
	visit->signal_code = 0;
	task->handlers[task->handler_count++ % MAX_HANDLER_DEPTH] = *visit;
	task->scope.handler_depth++;
}

static void end_call(struct guest_task *task)
{
	const struct system_call *call = &task->visit.call;
	int64_t result = machine.board->read_result(call->insn);

	task_tell(task, NRM_EVENT_RESULT, NUMBERS(call->number, result));
	if (is_call(call, isa->calls.mremap) && (result >= 0 || result < -LAST_ERRNO))
		space_remap(task->space, call->arguments, result, task_may_tell(task));
	if (task->has_track || is_call(call, isa->calls.prctl))
		task_check_name(task);
}

void visit_end(struct guest_task *task, uint64_t address)
{
	/* A call that starts over has no result, and neither has an exec. */
	if (task->visit.signals)
		begin_handler(task);
	else if (task->visit.call.insn && address == task->visit.call.resumes_at)
		end_call(task);
	task->visit = (struct kernel_visit){ 0 };
	task_reach_program(task);
}
