/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/step.h"

#include <string.h>
#include <sys/mman.h>

#include "swtrace/tracer/stops.h"

#define MAX_DECODED 100000
#define MAX_UNFINISHED 8

/* An instruction that was interrupted half done. */
struct unfinished {
	struct execution execution;
	struct cpu stopped;
};

/* The bytes are read each time: any process may change them, with no call that we would see. */
const struct insn *step_decode(struct space *space, uint64_t address)
{
	struct insn *insn = g_hash_table_lookup(space->decoded, GSIZE_TO_POINTER(address));
	uint8_t bytes[NRM_MAX_INSN_BYTES];
	size_t size;

	if (!insn) {
		if (g_hash_table_size(space->decoded) >= MAX_DECODED)
			g_hash_table_remove_all(space->decoded);
		insn = g_new0(struct insn, 1);
		g_hash_table_insert(space->decoded, GSIZE_TO_POINTER(address), insn);
	}
	size = space_read_code(space, address, bytes, sizeof(bytes));
	if (insn->kind == INSN_UNKNOWN || size < insn->length ||
	    memcmp(insn->bytes, bytes, insn->length) != 0) {
		space->generation += insn->kind != INSN_UNKNOWN;
		insn_decode(bytes, size, address, insn);
	}
	return insn;
}

void step_record(struct thread *thread, const struct execution *execution)
{
	const struct insn *insn = &execution->insn;
	struct nrm_step step = {
		.address = insn->address,
		.bytes = insn->bytes,
		.length = insn->length,
		.mapping = space_mapping(thread->space, insn->address),
		.generation = thread->space->generation,
		.access_count = MAX(execution->access_count, 0),
		.accesses = execution->accesses,
		.hint = execution->hint,
	};

	outlet_step(thread->outlet, &step);
	if (execution->access_count < 0 && !thread->tracer->options->no_data)
		outlet_gap(thread->outlet, NRM_GAP_DATA_ADDRESS,
			   insn->kind == INSN_UNKNOWN ? "unknown instruction" : "");
}

void step_record_registers(struct thread *thread, const struct insn *insn)
{
	struct nrm_event events[ARCH_MAX_REGISTER_EVENTS];
	unsigned int count;

	if (!thread->tracer->options->registers)
		return;
	count = insn_register_events(insn, thread->tid, &thread->cpu, events);
	for (unsigned int i = 0; i < count; i++)
		outlet_event(thread->outlet, &events[i]);
}

void step_suspend(struct thread *thread, const struct execution *execution)
{
	struct unfinished *unfinished = g_new(struct unfinished, 1);

	unfinished->execution = *execution;
	unfinished->stopped = thread->cpu;
	g_queue_push_head(&thread->step.unfinished, unfinished);
	/* A handler that jumps away leaves its entry behind. */
	if (thread->step.unfinished.length > MAX_UNFINISHED)
		g_free(g_queue_pop_tail(&thread->step.unfinished));
}

static GList *find_suspended(const struct thread *thread)
{
	for (GList *link = thread->step.unfinished.head; link; link = link->next) {
		const struct unfinished *unfinished = link->data;

		if (cpu_same_registers(&unfinished->stopped, &thread->cpu))
			return link;
	}
	return NULL;
}

bool step_is_suspended(const struct thread *thread)
{
	return find_suspended(thread);
}

bool step_take_suspended(struct thread *thread, struct execution *ret)
{
	GList *suspended = find_suspended(thread);
	g_autofree struct unfinished *unfinished = suspended ? suspended->data : NULL;

	if (!suspended)
		return false;
	*ret = unfinished->execution;
	g_queue_delete_link(&thread->step.unfinished, suspended);
	return true;
}

static void begin_execution(struct thread *thread)
{
	if (step_take_suspended(thread, &thread->step.execution))
		return;
	thread->step.execution.insn = *step_decode(thread->space, thread->cpu.pc);
	thread->step.execution.before = thread->cpu;
	execution_begin(&thread->step.execution, thread->tid);
	values_before_step(thread, &thread->step.execution);
}

/* The name of the mapping at the pc, which a thread whose calls are not watched may have made. */
static const char *region_name(struct thread *thread)
{
	struct image_region region;

	if (space_region(thread->space, thread->cpu.pc, &region) && region.protection & PROT_EXEC)
		return region.path;
	space_refresh(thread);
	return "";
}

void step_start(struct thread *thread)
{
	const struct insn *insn = &thread->step.execution.insn;
	uint64_t next;

	begin_execution(thread);
	breakpoint_lift(thread);
	if (insn->kind == INSN_SYSCALL || insn->kind == INSN_FOREIGN_SYSCALL) {
		/* Not stepped, so that neither the kernel nor a child sees the trap flag. */
		signal_restore_trap_action(thread);
		if (signal_holds_timer(thread))
			signal_open_mask(thread);
		thread_resume(thread, RUN_TO_CALL, PTRACE_SYSCALL,
			      signal_holds_timer(thread) ? 0 : signal_close_mask(thread));
		return;
	}
	signal_open_mask(thread);
	if (thread_in_scope(thread) &&
	    (sequence_start_reserved(thread) || sequence_start_vdso(thread, region_name(thread))))
		return;
	next = insn->address + insn->length;
	thread->step.by_breakpoint = insn->kind == INSN_RESUMABLE &&
				     execution_is_long(&thread->step.execution, &thread->cpu) &&
				     !cpu_steps_itself(&thread->cpu) &&
				     breakpoints_set_hardware(thread, &next, 1);
	thread_resume(thread, RUN_STEP,
		      thread->step.by_breakpoint ? PTRACE_CONT : PTRACE_SINGLESTEP, 0);
}

static bool writes_to(const struct execution *execution, uint64_t address)
{
	for (int i = 0; i < execution->access_count; i++)
		if (execution->accesses[i].write && execution->accesses[i].address == address)
			return true;
	return false;
}

/* After a load of x86's stack segment, the trap comes an instruction late. */
static void record_follower(struct thread *thread)
{
	struct execution *step = &thread->step.execution;
	uint64_t address = step->insn.address + step->insn.length;

	step->insn = *step_decode(thread->space, address);
	step->before.pc = address;
	if (step->insn.kind != INSN_PLAIN || step->insn.flow != NRM_FLOW_NONE ||
	    address + step->insn.length != thread->cpu.pc) {
		outlet_gap(thread->outlet, NRM_GAP_UNSTEPPABLE, "the processor skipped a trap");
		return;
	}
	step_hide(thread, true);
	execution_begin(step, thread->tid);
	step_record(thread, step);
	step_record_registers(thread, &step->insn);
}

static void record_completed(struct thread *thread)
{
	struct execution *step = &thread->step.execution;
	struct insn *insn = &step->insn;
	uint64_t distance = thread->cpu.pc - insn->address;

	if (insn->kind == INSN_UNKNOWN) {
		if (distance == 0 || distance > insn->length) {
			outlet_gap(thread->outlet, NRM_GAP_UNSTEPPABLE,
				   insn->length ? "unknown instruction" : "unreadable code");
			return;
		}
		insn->length = distance;
	}
	execution_end(step, &thread->cpu);
	step_record(thread, step);
	step_record_registers(thread, insn);
	values_after_step(thread, step);
	if (insn->flow == NRM_FLOW_NONE && distance != insn->length)
		record_follower(thread);
	if (insn->flow == NRM_FLOW_RETURN || insn->flow == NRM_FLOW_INDIRECT_JUMP)
		function_check_return(thread);
}

void step_hide(struct thread *thread, bool completed)
{
	if (execution_hide_step(&thread->step.execution, completed, thread->space->memory,
				&thread->cpu))
		thread->must_settle = thread->cpu_changed = true;
}

/*
 * A trap does not prove it: under FRED, the first step after a system call traps before the
 * instruction. Only a branch to itself can complete and leave the pc as it was.
 */
static bool has_completed(struct thread *thread, bool trapped)
{
	const struct execution *step = &thread->step.execution;
	bool stalled_before = thread->step.stalled;

	thread->step.stalled = trapped && cpu_same_registers(&step->before, &thread->cpu);
	if (thread->cpu.pc != step->insn.address)
		return true;
	return trapped && step->insn.flow != NRM_FLOW_NONE &&
	       (!thread->step.stalled || stalled_before);
}

void step_finish(struct thread *thread, bool trapped)
{
	struct execution *step = &thread->step.execution;
	bool resumable = step->insn.kind == INSN_RESUMABLE;
	bool completed = has_completed(thread, trapped);

	breakpoint_lower(thread);
	if (thread->step.by_breakpoint)
		breakpoints_set_hardware(thread, NULL, 0);
	step_hide(thread, completed);
	if (!completed) {
		if (resumable && thread_in_scope(thread))
			step_suspend(thread, step);
		return;
	}
	/* Outside --function too, a sequence must not run in the accelerator. */
	if (writes_to(step, thread->sequence.rseq_pointer) && sequence_prepare_restartable(thread))
		return;
	if (thread_in_scope(thread))
		record_completed(thread);
}
