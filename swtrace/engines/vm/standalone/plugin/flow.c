/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/standalone/plugin/flow.h"

#include "cpu_state.h"
#include "swtrace/engines/vm/standalone/plugin/pages.h"
#include "swtrace/engines/vm/standalone/plugin/visits.h"

#define LATER_ROLES (BLOCK_CALLS | BLOCK_RETURNS | BLOCK_REMAPS)
#define MAX_SUSPENDED 8

struct cpu {
	struct guest_task *task;
	const struct block *unfinished; /* The last block, if it has one of LATER_ROLES. */
	struct parked_record parked; /* While other CPUs run. */
};

/* A rep or a gather that an exception interrupted. It goes on with the same stack pointer. */
struct suspended_insn {
	uint64_t address, stack_pointer;
	struct progress progress;
};

/* What lies between two blocks. */
struct passage {
	struct exception exception;
	uint64_t next; /* Where the thread would have gone on without that. */
	bool returned; /* From an exception or a system call. */
};

static struct cpu cpus[VM_MAX_CPUS];
static struct {
	unsigned int index;
	struct cpu *cpu;
	bool idle; /* Only a block with a role can change anything. */
	bool stopped;
	uint32_t epoch;
} now = { .index = UINT_MAX };
static struct {
	uint64_t instruction, data_address;
	bool seen;
} expected_fault;

struct guest_task *flow_task(void)
{
	return now.cpu ? now.cpu->task : NULL;
}

void flow_stop(void)
{
	now.stopped = true;
	recorder.block = NULL;
	recorder.fast_limit = 0;
}

void flow_expect_fault(uint64_t instruction, uint64_t data_address)
{
	expected_fault.instruction = instruction;
	expected_fault.data_address = data_address;
}

bool flow_knows_faults(void)
{
	return expected_fault.seen;
}

static void learn_from_fault(uint64_t vector)
{
	const struct board *board = machine.board;
	struct exception exception;

	if (board->find_registers &&
	    !board->find_registers(expected_fault.instruction, expected_fault.data_address))
		return;
	exception = board->read_exception(vector);
	expected_fault.seen = exception.interrupted == expected_fault.instruction &&
			      exception.data_address == expected_fault.data_address;
}

static void notice_new_tables(void)
{
	pages_forget_checks();
	if (machine.board->reload_tables)
		machine.board->reload_tables();
}

/* A CPU may lose its turn with an exception pending, so its last record must wait for it. */
static void change_cpu(unsigned int index, const uint64_t *state, const struct block *block)
{
	const struct code_region *region = NULL;

	if (now.cpu)
		record_park(&now.cpu->parked);
	now.index = index;
	now.cpu = &cpus[index];
	api_cpu_state = state;
	notice_new_tables();
	if (now.cpu->task && block->shared->region != QEMU_KERNEL_REGION)
		region = space_code_at(now.cpu->task->space, block->address);
	if (region)
		blocks_correct_region(block, region);
	if (now.cpu->parked.block && task_may_tell(now.cpu->task)) {
		pages_select(now.cpu->task);
		record_unpark(&now.cpu->parked);
	}
}

/* `ret` may be NULL. */
static void take_suspended(struct guest_task *task, uint64_t address, uint64_t stack_pointer,
			   struct progress *ret)
{
	for (GSList *each = task->suspended; each; each = each->next) {
		struct suspended_insn *insn = each->data;

		if (insn->address != address || insn->stack_pointer != stack_pointer)
			continue;
		if (ret)
			*ret = insn->progress;
		task->suspended = g_slist_delete_link(task->suspended, each);
		g_free(insn);
		return;
	}
}

static void suspend(struct guest_task *task, const struct passage *passage,
		    const struct qemu_insn *cut)
{
	const struct exception *exception = &passage->exception;
	struct suspended_insn *insn;
	GSList *last;

	/* One that is interrupted again before it has gone on stays as it is. */
	if (!passage->returned)
		take_suspended(task, exception->interrupted, exception->stack_pointer, NULL);
	if (!cut || (cut->access != QEMU_ACCESS_REPEATED && cut->access != QEMU_ACCESS_LANES))
		return;
	insn = g_new(struct suspended_insn, 1);
	*insn = (struct suspended_insn){ exception->interrupted, exception->stack_pointer,
					 *recorder.progress };
	insn->progress.place = 0;
	task->suspended = g_slist_prepend(task->suspended, insn);
	/* A fault that the kernel answers with EFAULT never goes on. */
	last = g_slist_nth(task->suspended, MAX_SUSPENDED);
	if (last)
		g_slist_free_full(g_steal_pointer(&last->next), g_free);
}

static void follow_return(struct guest_task *task, const struct passage *passage)
{
	if (!is_kernel_address(passage->next)) {
		task->interrupt_stack = task->call_stack = 0;
		visit_end(task, passage->next);
	} else if (task->interrupt_stack &&
		   task->interrupt_stack == (passage->exception.kind
						     ? passage->exception.stack_pointer
						     : api_register(isa->stack_pointer))) {
		task->interrupt_stack = 0;
	}
}

static void finish_block(struct guest_task *task, const struct block *block,
			 struct passage *passage)
{
	if (block->roles & BLOCK_REMAPS)
		notice_new_tables();
	/* Was it cut? */
	if (!task || passage->next - block->address < block->end - block->address)
		return;
	if (block->roles & BLOCK_CALLS)
		visit_by_call(task, block);
	passage->returned = block->roles & BLOCK_RETURNS;
	if (passage->returned)
		follow_return(task, passage);
}

static void follow_exception(struct guest_task *task, const struct exception *exception)
{
	const struct vm_shared *options = machine.shared;
	bool is_interrupt = exception->kind == EXCEPTION_INTERRUPT;

	if (task->interrupt_stack || options->user_only)
		return;
	if (is_interrupt && !options->interrupts)
		task->interrupt_stack =
			is_kernel_address(exception->interrupted) ? exception->stack_pointer : 1;
	else
		task_tell(task, NRM_EVENT_TRANSITION,
			  NUMBERS(is_interrupt ? NRM_TRANSITION_INTERRUPT : NRM_TRANSITION_FAULT,
				  exception->vector, exception->data_address,
				  exception->interrupted));
}

/* An exception on aarch64 hides the program's stack pointer. */
static void follow_link(struct guest_task *task, const struct passage *passage)
{
	const struct exception *exception = &passage->exception;
	uint64_t stack_pointer =
		exception->kind ? exception->stack_pointer : api_register(isa->stack_pointer);

	callers_arrive(&task->callers, passage->next, exception->kind == EXCEPTION_FAULT,
		       is_kernel_address(stack_pointer) ? 0 : stack_pointer);
}

/* Ends the last block, and follows what took the CPU from there to this one. */
static struct passage pass_to(const struct block *block)
{
	struct passage passage = { .next = block->address };
	struct exception *exception = &passage.exception;
	struct guest_task *task = now.cpu->task;
	const struct qemu_insn *cut = NULL;
	uint32_t region = 0;

	if (block->roles & BLOCK_VECTOR) {
		if (expected_fault.instruction && !expected_fault.seen)
			learn_from_fault(block->address);
		*exception = machine.board->read_exception(block->address);
		passage.next = exception->interrupted;
	}
	if (recorder.block) {
		region = recorder.block->shared->region;
		cut = record_close(passage.next,
				   exception->kind == EXCEPTION_FAULT ? RECORD_FAULTED : 0);
	}
	if (task && task->callers.pending)
		follow_link(task, &passage);
	if (now.cpu->unfinished)
		finish_block(task, g_steal_pointer(&now.cpu->unfinished), &passage);
	if (!task || exception->kind == EXCEPTION_NONE || exception->kind == EXCEPTION_SYSCALL)
		return passage;
	suspend(task, &passage, cut);
	if (!is_kernel_address(exception->interrupted))
		visit_by_exception(task, exception, cut, region);
	follow_exception(task, exception);
	return passage;
}

/* Interrupts have other stacks, so nothing but the very return ends the call. */
static void follow_kernel_function(struct guest_task *task, const struct block *block)
{
	uint64_t stack_pointer = api_register(isa->stack_pointer);

	if (isa->has_link_register
		    ? block->address == task->call_link && stack_pointer == task->call_stack
		    : stack_pointer == task->call_stack + sizeof(uint64_t)) {
		task->call_stack = 0;
		task->resumes = true;
	}
	if (!task->call_stack && !task->interrupt_stack && (block->roles & BLOCK_KERNEL_ENTRY)) {
		task->call_stack = stack_pointer;
		task->call_link = isa->has_link_register ? api_register(REGISTER_LINK) : 0;
	}
}

/* Returns whether it must see every block. */
static bool follow_functions(struct guest_task *task, const struct block *block, bool in_kernel)
{
	if (in_kernel) {
		if (task->call_stack || (block->roles & BLOCK_KERNEL_ENTRY))
			follow_kernel_function(task, block);
		return task->call_stack;
	}
	if (scope_follow(&task->scope, block, &task->callers))
		task->resumes = true;
	return task->scope.state == SCOPE_CALL;
}

static void follow_epoch(void)
{
	uint32_t epoch = QEMU_LOAD(machine.shared->epoch);

	if (epoch == now.epoch)
		return;
	now.epoch = epoch;
	if (epoch == QEMU_EPOCH_FINISHED)
		plugin_withdraw();
	else
		tasks_start_epoch(epoch);
}

static void start_block(struct guest_task *task, const struct block *block, bool resumed)
{
	bool in_kernel = block->shared->region == QEMU_KERNEL_REGION;
	bool watchful = follow_functions(task, block, in_kernel) || now.cpu->unfinished;

	task->resumes |= !task_is_in_view(task);
	if (!task_is_in_view(task) || task->interrupt_stack || task->ends_unseen ||
	    (in_kernel && machine.shared->user_only)) {
		now.idle = !callers_enter(&task->callers, block) && !watchful;
		return;
	}
	task_begin_records(task);
	/* The fast path does not show the calls. */
	if (task->scope.state == SCOPE_CALL)
		callers_enter(&task->callers, block);
	else if (!in_kernel)
		callers_forget(&task->callers);
	pages_select(task);
	pages_tell_code(block);
	if (record_open(block, !watchful) && resumed && (block->roles & BLOCK_FORMS))
		take_suspended(task, block->address, api_register(isa->stack_pointer),
			       recorder.progress);
}

static void follow_hook(enum vm_hook hook)
{
	if (now.cpu->task)
		visit_follow_hook(now.cpu->task, hook);
	now.cpu->task = task_follow_hook(now.cpu->task, hook, now.index);
}

static __attribute__((noinline)) void enter_slowly(const struct block *block)
{
	struct passage passage;

	now.idle = false;
	if (record_goes_on(block))
		return;
	passage = pass_to(block);
	follow_epoch();
	if (block->roles & BLOCK_HYPERCALL)
		plugin_serve_hypercall();
	if (block->roles & BLOCK_HOOK)
		follow_hook(plugin_hook_at(block->address));
	now.cpu->unfinished = block->roles & LATER_ROLES ? block : NULL;
	if (now.cpu->task && !now.stopped)
		start_block(now.cpu->task, block, passage.returned);
	else
		now.idle = !now.cpu->unfinished;
}

void plugin_enter_block(unsigned int cpu, void *data)
{
	const struct block *block = data;

	if (__builtin_expect(cpu == now.index, 1)) {
		if (__builtin_expect(!(block->roles & ~BLOCK_LINKS) && record_is_fast() &&
					     pages_are_told(block->address, block->physical),
				     1))
			return record_begin(block, recorder.expected);
		if (record_goes_on(block) ||
		    (now.idle && !(block->roles & ~(BLOCK_FORMS | BLOCK_CROSSES))))
			return;
	}
	if (now.stopped)
		return;
	if (cpu != now.index)
		change_cpu(cpu, CALLERS_CPU_STATE(), block);
	enter_slowly(block);
}
