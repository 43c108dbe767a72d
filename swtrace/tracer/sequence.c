/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/sequence.h"

#include <linux/rseq.h>
#include <string.h>

#include "swtrace/tracer/stops.h"

#define MAX_SEQUENCE_INSNS 128
#define MAX_RESERVED_INSNS 32
/* Several times what the vdso's longest function takes when it does not retry. */
#define MAX_VDSO_STEPS 1000
#define VDSO_NAME "[vdso]"

struct sequence {
	const char *what;
	GArray *insns; /* From the first, in address order. */
	GArray *exits;
	uint64_t abort; /* An exit that the kernel may take at any point, or 0. */
	struct cpu before;
	bool planted;
};

static struct sequence *sequence_new(struct thread *thread, const char *what)
{
	struct sequence *sequence = g_new0(struct sequence, 1);

	sequence->what = what;
	sequence->insns = g_array_new(FALSE, FALSE, sizeof(struct insn));
	sequence->exits = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	sequence->before = thread->cpu;
	thread->sequence.current = sequence;
	return sequence;
}

static void plant_exits(struct thread *thread, bool wanted)
{
	GArray *exits = thread->sequence.current->exits;

	for (unsigned int i = 0; i < exits->len; i++)
		breakpoint_set(thread->space, g_array_index(exits, uint64_t, i),
			       BREAKPOINT_SEQUENCE, wanted);
}

void sequence_discard(struct thread *thread)
{
	struct sequence *sequence = thread->sequence.current;

	if (!sequence)
		return;
	if (sequence->planted)
		plant_exits(thread, false);
	g_array_unref(sequence->insns);
	g_array_unref(sequence->exits);
	g_clear_pointer(&thread->sequence.current, g_free);
}

static void add_exit(struct sequence *sequence, uint64_t address)
{
	for (unsigned int i = 0; i < sequence->exits->len; i++)
		if (g_array_index(sequence->exits, uint64_t, i) == address)
			return;
	g_array_append_val(sequence->exits, address);
}

static bool is_direct_branch(const struct insn *insn)
{
	return insn->flow == NRM_FLOW_CONDITIONAL || insn->flow == NRM_FLOW_JUMP;
}

/* Adds the end of the code, and the targets of the branches that leave it. */
static void add_exits(struct sequence *sequence, uint64_t start, uint64_t end)
{
	add_exit(sequence, end);
	for (unsigned int i = 0; i < sequence->insns->len; i++) {
		const struct insn *insn = &g_array_index(sequence->insns, struct insn, i);

		if (is_direct_branch(insn) && (insn->target < start || insn->target >= end))
			add_exit(sequence, insn->target);
	}
}

static void start(struct thread *thread)
{
	struct sequence *sequence = thread->sequence.current;
	GArray *exits = sequence->exits;

	if (!breakpoints_set_hardware(thread, (uint64_t *)exits->data, exits->len)) {
		/* No other thread may be stepped over these meanwhile. */
		sequence->planted = true;
		plant_exits(thread, true);
		thread->tracer->focus = thread;
	}
	signal_open_mask(thread);
	/* Should it get out some other way, its next system call brings it back. */
	thread_resume(thread, RUN_SEQUENCE, PTRACE_SYSCALL, 0);
}

bool sequence_start_prepared(struct thread *thread)
{
	if (!thread->sequence.current)
		return false;
	if (!cpu_same_registers(&thread->sequence.current->before, &thread->cpu)) {
		sequence_discard(thread); /* A signal handler has come first. */
		return false;
	}
	start(thread);
	return true;
}

bool sequence_start_reserved(struct thread *thread)
{
	uint64_t address = thread->cpu.pc;
	struct sequence *sequence;

	if (thread->step.execution.insn.kind != INSN_RESERVE)
		return false;
	sequence = sequence_new(thread, "atomic sequence");
	while (sequence->insns->len < MAX_RESERVED_INSNS) {
		const struct insn *insn = step_decode(thread->space, address);

		if (insn->kind == INSN_UNKNOWN || (insn->flow && !is_direct_branch(insn)))
			break;
		g_array_append_vals(sequence->insns, insn, 1);
		address += insn->length;
		if (insn->kind == INSN_RELEASE) {
			add_exits(sequence, thread->cpu.pc, address);
			start(thread);
			return true;
		}
	}
	sequence_discard(thread);
	return false;
}

bool sequence_start_vdso(struct thread *thread, const char *region_name)
{
	if (strcmp(region_name, VDSO_NAME) != 0) {
		/* Only a call leads into the vdso's functions. */
		thread->sequence.vdso_steps = 0;
		thread->sequence.vdso_return = 0;
		if (thread->step.execution.insn.flow == NRM_FLOW_INDIRECT_CALL ||
		    thread->step.execution.insn.flow == NRM_FLOW_INDIRECT_JUMP)
			thread->sequence.vdso_return = UINT64_MAX;
		return false;
	}
	if (thread->sequence.vdso_return == UINT64_MAX)
		thread->sequence.vdso_return =
			cpu_return_address(&thread->cpu, thread->space->memory);
	if (++thread->sequence.vdso_steps < MAX_VDSO_STEPS || !thread->sequence.vdso_return)
		return false;
	add_exit(sequence_new(thread, "vdso retry loop"), thread->sequence.vdso_return);
	start(thread);
	return true;
}

static bool read_announced(const struct thread *thread, struct rseq_cs *ret)
{
	uint64_t descriptor;

	return thread->sequence.rseq_pointer &&
	       space_read(thread->space, thread->sequence.rseq_pointer, &descriptor,
			  sizeof(descriptor)) &&
	       descriptor && space_read(thread->space, descriptor, ret, sizeof(*ret));
}

static void clear_announcement(const struct thread *thread)
{
	space_write(thread->space, thread->sequence.rseq_pointer, &(uint64_t){ 0 },
		    sizeof(uint64_t));
}

static void abort_if_inside(struct thread *thread)
{
	struct rseq_cs section;

	if (!read_announced(thread, &section) ||
	    thread->cpu.pc - section.start_ip >= section.post_commit_offset)
		return;
	clear_announcement(thread);
	thread->cpu.pc = section.abort_ip;
	thread->cpu_changed = true;
}

void sequence_adopt_thread(struct thread *thread)
{
	struct __ptrace_rseq_configuration area = { 0 };

	/* Before Linux 5.13 this fails, and only a registration that is traced is known. */
	if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof(area), &area) > 0 &&
	    area.rseq_abi_pointer)
		thread->sequence.rseq_pointer =
			area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs);
	abort_if_inside(thread);
}

/* Any stop after the store that announces a sequence would cancel it, so the store is redone. */
bool sequence_prepare_restartable(struct thread *thread)
{
	struct sequence *sequence;
	struct rseq_cs section;
	uint64_t first, end;

	if (!read_announced(thread, &section) || cpu_steps_itself(&thread->step.execution.before))
		return false;
	clear_announcement(thread);
	thread->cpu = thread->step.execution.before;
	thread->cpu_changed = true;
	sequence = sequence_new(thread, "restartable sequence");
	sequence->abort = section.abort_ip;
	end = section.start_ip + section.post_commit_offset;
	first = end - thread->cpu.pc < section.post_commit_offset + MAX_SEQUENCE_INSNS
			? thread->cpu.pc
			: section.start_ip;
	for (uint64_t at = first; at < end && sequence->insns->len < MAX_SEQUENCE_INSNS;) {
		const struct insn *insn = step_decode(thread->space, at);

		if (insn->kind == INSN_UNKNOWN)
			break;
		g_array_append_vals(sequence->insns, insn, 1);
		at += insn->length;
	}
	add_exits(sequence, first, end);
	add_exit(sequence, section.abort_ip);
	return true;
}

/* How many of its instructions ran, if the place where the thread stopped tells; else 0. */
static unsigned int path_length(const struct sequence *sequence, uint64_t stop)
{
	const struct insn *insns = (struct insn *)sequence->insns->data;
	unsigned int count = sequence->insns->len;
	unsigned int length = 0, ways = 0;
	uint64_t size;

	if (!count || insns[0].address != sequence->before.pc || stop == sequence->abort)
		return 0;
	size = insns[count - 1].address + insns[count - 1].length - insns[0].address;
	for (unsigned int i = 0; i < count; i++) {
		const struct insn *insn = &insns[i];

		if (insn->flow &&
		    (!is_direct_branch(insn) || insn->target - insns[0].address < size))
			return 0;
		if (insn->address + insn->length == stop || (insn->flow && insn->target == stop)) {
			length = i + 1;
			ways++;
		}
	}
	return ways == 1 ? length : 0;
}

/* An address is known if its registers held still either before the instruction or after it. */
static void record_path(struct thread *thread, unsigned int length)
{
	const struct insn *insns = (struct insn *)thread->sequence.current->insns->data;
	uint32_t written_earlier = 0;

	for (unsigned int i = 0; i < length; i++) {
		struct execution execution = { .insn = insns[i] };
		bool early = !(insns[i].address_registers & written_earlier);
		uint32_t written_later = 0;

		for (unsigned int j = i; j < length; j++)
			written_later |= insns[j].written_registers;
		execution.before = early ? thread->sequence.current->before : thread->cpu;
		execution.before.pc = insns[i].address;
		execution_begin(&execution, thread->tid);
		if (insns[i].kind == INSN_RESUMABLE ||
		    (!early && (insns[i].address_registers & written_later)))
			execution.access_count = -1;
		step_record(thread, &execution);
		written_earlier |= insns[i].written_registers;
	}
	step_record_registers(thread, &insns[length - 1]);
}

void sequence_finish(struct thread *thread)
{
	struct sequence *sequence = thread->sequence.current;
	unsigned int length = path_length(sequence, thread->cpu.pc);

	breakpoint_lower(thread);
	breakpoints_set_hardware(thread, NULL, 0);
	if (!thread_in_scope(thread))
		; /* It has only been kept whole. */
	else if (length)
		record_path(thread, length);
	else if (!cpu_same_registers(&sequence->before, &thread->cpu))
		outlet_gap(thread->outlet, NRM_GAP_UNSTEPPABLE, sequence->what);
	sequence_discard(thread);
	abort_if_inside(thread);
	function_check_return(thread);
}
