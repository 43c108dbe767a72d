// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * -drmemtrace: a folder of DynamoRIO's final traces, in version 7 of their format. Its readers
 * want each break in a thread's flow explained, as a signal or as the start of a new window.
 */
#include <errno.h>
#include <glib/gstdio.h>

#include "post/export/export.h"

#define VERSION 7
#define LINE_BYTES 64
#define PAGE_BYTES 4096
#define FILE_PREFIX "drmemtrace."
#define FILE_SUFFIX "trace.gz"
#define KNOWN_ENCODINGS (1 << 16)
#define UNKNOWN UINT64_MAX

/* The values are those of DynamoRIO's trace_entry.h. */
enum entry_type {
	READ = 0,
	WRITE = 1,
	PREFETCH = 2,
	PREFETCH_FOR_WRITE = 8,
	PLAIN = 10,
	JUMP = 11,
	INDIRECT_JUMP = 12,
	CALL = 14,
	INDIRECT_CALL = 15,
	RETURN = 16,
	FLUSH = 20,
	THREAD = 22,
	THREAD_EXIT = 23,
	PROCESS = 24,
	HEADER = 25,
	FOOTER = 26,
	MARKER = 28,
	REPETITION = 29,
	ENCODING = 47,
	TAKEN = 48,
	NOT_TAKEN = 49,
};

enum marker_type {
	MARK_SIGNAL = 0,
	MARK_SIGNAL_RETURN = 1,
	MARK_TIME = 2,
	MARK_CPU = 3,
	MARK_FILE_TYPE = 9,
	MARK_LINE_SIZE = 10,
	MARK_VERSION = 12,
	MARK_WINDOW = 14,
	MARK_PAGE_SIZE = 18,
	MARK_SYSCALL = 25,
	MARK_TARGET = 29,
	MARK_SIGNAL_NUMBER = 40,
};

enum file_type {
	FILE_AARCH64 = 0x8,
	FILE_X86_64 = 0x40,
	FILE_ENCODINGS = 0x200,
	FILE_SYSCALL_NUMBERS = 0x400,
};

struct entry {
	uint16_t type, size;
	uint64_t value;
} __attribute__((packed));

/* One thread's file. */
struct thread {
	struct output *out;
	int32_t tid; /* 0 until its first instruction. */
	uint64_t time, written_time, cpu, window;
	uint64_t last, expected; /* The last instruction, and where the flow goes on. */
	bool after_branch;
	bool owes_syscall; /* The last instruction made one, whose number is still to come. */
	bool in_call; /* The last instruction made one, and the trace shows no result yet. */
	bool leaves_handler;
	GArray *interrupted; /* The address at which each signal that is being handled came. */
	struct {
		uint64_t address;
		uint32_t site;
	} encoded[KNOWN_ENCODINGS];
};

struct drmemtrace {
	struct replay *replay;
	struct thread *thread;
	uint64_t kernel, windows, unknown_targets, without_addresses;
};

static void put(struct thread *thread, enum entry_type type, unsigned int size, uint64_t value)
{
	struct entry entry = { GUINT16_TO_LE(type), GUINT16_TO_LE(size), GUINT64_TO_LE(value) };

	thread->out->at =
		mempcpy(output_reserve(thread->out, sizeof(entry)), &entry, sizeof(entry));
}

static void put_time(struct thread *thread)
{
	thread->written_time = MAX(thread->written_time, thread->time);
	put(thread, MARKER, MARK_TIME, thread->written_time);
	put(thread, MARKER, MARK_CPU, thread->cpu);
}

static void put_header(struct thread *thread, const struct nrm_task *task, uint32_t arch)
{
	thread->tid = task->tid;
	put(thread, HEADER, 0, VERSION);
	put(thread, MARKER, MARK_VERSION, VERSION);
	put(thread, MARKER, MARK_FILE_TYPE,
	    (arch == NRM_ARCH_X86_64 ? FILE_X86_64 : FILE_AARCH64) | FILE_ENCODINGS |
		    FILE_SYSCALL_NUMBERS);
	put(thread, THREAD, sizeof(task->tid), task->tid);
	put(thread, PROCESS, sizeof(task->pid), task->pid);
	put(thread, MARKER, MARK_LINE_SIZE, LINE_BYTES);
	put(thread, MARKER, MARK_PAGE_SIZE, PAGE_BYTES);
	put_time(thread);
	put(thread, MARKER, MARK_WINDOW, 0);
}

static void put_syscall(struct thread *thread, uint64_t number)
{
	if (!thread->owes_syscall)
		return;
	put_time(thread);
	put(thread, MARKER, MARK_SYSCALL, number);
	thread->owes_syscall = false;
}

/* Explains how the thread came to an address. */
static void arrive(struct drmemtrace *export, uint64_t address)
{
	struct thread *thread = export->thread;
	GArray *interrupted = thread->interrupted;

	put_syscall(thread, UNKNOWN);
	if (thread->leaves_handler && interrupted->len &&
	    g_array_index(interrupted, uint64_t, interrupted->len - 1) == address) {
		put(thread, MARKER, MARK_SIGNAL_RETURN, thread->expected);
		g_array_set_size(interrupted, interrupted->len - 1);
	} else if (thread->expected && address != thread->expected) {
		put(thread, MARKER, MARK_WINDOW, ++thread->window);
		export->windows++;
	}
	thread->leaves_handler = false;
}

static void put_encoding(struct thread *thread, const struct nrm_site *site, uint64_t address)
{
	typeof(*thread->encoded) *known = &thread->encoded[address % KNOWN_ENCODINGS];

	if (known->address == address && known->site == site->id)
		return;
	known->address = address;
	known->site = site->id;
	for (unsigned int at = 0; at < site->facts.length; at += sizeof(uint64_t)) {
		uint64_t bytes = 0;
		size_t size = MIN(site->facts.length - at, sizeof(bytes));

		memcpy(&bytes, site->bytes + at, size);
		put(thread, ENCODING, size, GUINT64_FROM_LE(bytes));
	}
}

/* A repeated string instruction appears again for each element, with that element's accesses. */
static void put_repetitions(struct thread *thread, const struct nrm_executed_block *block,
			    uint32_t index, const struct nrm_access *accesses, unsigned int count)
{
	const struct nrm_block *raw = block->code->raw;
	const struct nrm_operand *first = &raw->operands[raw->insns[index].first_operand];
	bool downward = (int64_t)(block->values[first->extra] - block->values[first->base]) < 0;

	for (uint64_t done = 0; count && done < accesses->size && !thread->out->error;
	     done += first->size) {
		if (done)
			put(thread, REPETITION, raw->insns[index].length, thread->last);
		for (const struct nrm_access *access = accesses; access < accesses + count;
		     access++)
			put(thread, access->write ? WRITE : READ, first->size,
			    access->address +
				    (downward ? access->size - first->size - done : done));
	}
}

/* DynamoRIO records all of a masked operand, also when no lane is active. */
static unsigned int unmask(const struct nrm_executed_block *block, const struct nrm_insn *insn,
			   struct nrm_access ret[NRM_MAX_INSN_ACCESSES])
{
	struct nrm_operand whole = block->code->raw->operands[insn->first_operand];

	whole.form = NRM_OPERAND_PLAIN;
	whole.size *= whole.lanes;
	return nrm_insn_accesses_at(&(struct nrm_block){ .operands = &whole },
				    &(struct nrm_insn){ .operand_count = 1 }, block->values,
				    block->shift, ret);
}

/* An engine that steps has only the stretches of active lanes. */
static unsigned int join_lanes(struct nrm_access *accesses, unsigned int count,
			       uint64_t operand_size)
{
	if (count < 2)
		return count;
	const struct nrm_access *last = &accesses[count - 1];
	uint64_t span = last->address + last->size - accesses->address;

	if (last->write != accesses->write || last->address <= accesses->address ||
	    span > operand_size)
		return count;
	accesses->size = span;
	return 1;
}

static void put_data(struct thread *thread, const struct nrm_executed_block *block, uint32_t index)
{
	const struct nrm_block *raw = block->code->raw;
	const struct nrm_insn *insn = &raw->insns[index];
	struct nrm_hint hint = nrm_insn_hint(raw, insn, block->values, block->shift);
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	unsigned int count = nrm_executed_accesses(block, index, accesses);

	if (raw->operands[insn->first_operand].form == NRM_OPERAND_RANGE) {
		put_repetitions(thread, block, index, accesses, count);
		return;
	}
	if (hint.form)
		put(thread,
		    hint.form == NRM_OPERAND_FLUSH ? FLUSH
		    : hint.write		   ? PREFETCH_FOR_WRITE
						   : PREFETCH,
		    1, hint.address);
	if (raw->operands[insn->first_operand].form == NRM_OPERAND_MASKED)
		count = unmask(block, insn, accesses);
	else
		count = join_lanes(accesses, count, block->code->sites[index]->facts.access_size);
	for (const struct nrm_access *access = accesses; access < accesses + count; access++)
		put(thread, access->write ? WRITE : READ, MIN(access->size, UINT16_MAX),
		    access->address);
}

static void put_instruction(struct drmemtrace *export, const struct nrm_executed_block *block,
			    uint32_t index)
{
	static const enum entry_type types[] = {
		[NRM_FLOW_JUMP] = JUMP,	    [NRM_FLOW_INDIRECT_JUMP] = INDIRECT_JUMP,
		[NRM_FLOW_CALL] = CALL,	    [NRM_FLOW_INDIRECT_CALL] = INDIRECT_CALL,
		[NRM_FLOW_RETURN] = RETURN,
	};
	struct thread *thread = export->thread;
	const struct nrm_site *site = block->code->sites[index];
	uint64_t address = site->address + block->shift,
		 next = nrm_executed_successor(block, index);
	bool taken = nrm_branch_is_taken(site, next);
	enum entry_type type = site->facts.flow == NRM_FLOW_CONDITIONAL ? taken ? TAKEN : NOT_TAKEN
			       : nrm_site_is_branch(site)		? types[site->facts.flow]
									: PLAIN;

	arrive(export, address);
	/* Nothing may come between a branch and its target. */
	if (thread->time > thread->written_time && !thread->after_branch)
		put_time(thread);
	put_encoding(thread, site, address);
	thread->expected = (taken ? site->facts.target : nrm_site_end(site)) + block->shift;
	if (type == INDIRECT_JUMP || type == INDIRECT_CALL || type == RETURN) {
		thread->expected = next == NRM_NO_ADDRESS ? UNKNOWN : next + block->shift ?: UNKNOWN;
		export->unknown_targets += thread->expected == UNKNOWN;
		put(thread, MARKER, MARK_TARGET, thread->expected);
	}
	put(thread, type, site->facts.length, address);
	thread->last = address;
	thread->after_branch = type != PLAIN;
	thread->owes_syscall = site->facts.flow == NRM_FLOW_SYSCALL;
	thread->in_call = thread->owes_syscall && export->replay->info->version > 1;
	if (block->code->raw->insns[index].operand_count)
		put_data(thread, block, index);
}

static void put_signal(struct drmemtrace *export, const struct nrm_event *event)
{
	struct thread *thread = export->thread;
	uint64_t address = event->signal.address ?: thread->expected;

	/* A system call that will be made again is interrupted at its own address. */
	if (!thread->leaves_handler && (address == thread->last || thread->in_call))
		address = thread->expected = thread->last;
	if (!address)
		return;
	arrive(export, address);
	put(thread, MARKER, MARK_SIGNAL, address);
	put(thread, MARKER, MARK_SIGNAL_NUMBER, event->signal.number);
	g_array_append_val(thread->interrupted, address);
	thread->expected = thread->last = 0;
	thread->in_call = false;
}

static void put_batch(void *context, const struct nrm_batch *batch)
{
	struct drmemtrace *export = context;
	const struct nrm_info *info = export->replay->info;
	const struct nrm_event *event = batch->event;
	struct thread *thread = export->thread;
	/* DynamoRIO counts microseconds from 1601. */
	const uint64_t microseconds_before_1970 = 11644473600000000;

	thread->time = (info->start_realtime + (event->time - info->start_time)) / 1000 +
		       microseconds_before_1970;
	for (const struct nrm_executed_block *block = batch->blocks;
	     block < batch->blocks + batch->block_count; block++) {
		if (block->code->raw->flags & NRM_BLOCK_KERNEL) {
			export->kernel += block->code->insn_count;
			continue;
		}
		if (!thread->tid)
			put_header(thread, event->task, info->arch);
		for (uint32_t i = 0; i < block->code->insn_count; i++)
			put_instruction(export, block, i);
	}
	if (nrm_event_is_transition(event, NRM_TRANSITION_CPU) ||
	    nrm_event_is_transition(event, NRM_TRANSITION_SWITCH_IN))
		thread->cpu = event->transition.number;
	else if (nrm_event_is_transition(event, NRM_TRANSITION_SYSCALL))
		put_syscall(thread, event->syscall.number);
	else if (event->kind == NRM_EVENT_RESULT)
		thread->in_call = false;
	else if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL) && thread->tid)
		put_signal(export, event);
	else if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL_RETURN))
		thread->leaves_handler = true;
	else if (event->kind == NRM_EVENT_GAP && event->gap.reason == NRM_GAP_DATA_ADDRESS)
		export->without_addresses++;
	else if (event->kind == NRM_EVENT_GAP && event->gap.reason <= NRM_GAP_BUFFER_FULL &&
		 thread->tid)
		thread->expected = UNKNOWN;
}

static struct nrm_error *write_thread(void *context, const struct piece *piece, struct output *out)
{
	g_autoptr(GArray) interrupted = TABLE_NEW(uint64_t);
	g_autofree struct thread *thread = g_new0(struct thread, 1);
	struct drmemtrace *export = context;

	thread->out = out;
	thread->cpu = UNKNOWN;
	thread->interrupted = interrupted;
	export->thread = thread;
	NRM_TRY(replay_each_while(export->replay, &out->error, put_batch, export));
	if (!thread->tid)
		return nrm_error_new(
			"thread %d has only kernel instructions here, which the format lacks; "
			"choose another with -tid",
			piece->tid);
	put_syscall(thread, UNKNOWN);
	put(thread, THREAD_EXIT, sizeof(thread->tid), thread->tid);
	put(thread, FOOTER, 0, 0);
	return NULL;
}

/* DynamoRIO takes every file in the folder for a thread, so those of an earlier export must go. */
static struct nrm_error *list_earlier_files(const char *folder, GHashTable *inodes)
{
	g_autoptr(GDir) listing =
		g_mkdir_with_parents(folder, 0777) ? NULL : g_dir_open(folder, 0, NULL);
	GStatBuf status;

	if (!listing)
		return nrm_error_remedy(nrm_error_os(errno, "cannot make the folder %s", folder),
					"name another with -o");
	for (const char *name; (name = g_dir_read_name(listing));) {
		char *path = g_build_filename(folder, name, NULL);

		g_hash_table_insert(inodes, path,
				    GSIZE_TO_POINTER(g_lstat(path, &status) ? 0 : status.st_ino));
		if (!g_str_has_prefix(name, FILE_PREFIX) || !g_str_has_suffix(name, FILE_SUFFIX))
			return nrm_error_new(
				"%s holds %s, which DynamoRIO would read as a trace; name an "
				"empty or new folder with -o",
				folder, name);
	}
	return NULL;
}

static void remove_unless_replaced(void *path, void *inode, void *unused G_GNUC_UNUSED)
{
	GStatBuf status;

	if (!g_lstat(path, &status) && status.st_ino == GPOINTER_TO_SIZE(inode))
		g_unlink(path);
}

static struct nrm_error *run_drmemtrace(struct report_job *job)
{
	g_autoptr(GHashTable) earlier = g_hash_table_new_full(NULL, NULL, g_free, NULL);
	g_autofree char *first = g_build_filename(job->output_path, FILE_PREFIX FILE_SUFFIX, NULL);
	struct drmemtrace export = { .replay = job->replay };
	uint32_t arch = job->replay->info->arch;
	struct report_job files = *job;

	if (arch != NRM_ARCH_X86_64 && arch != NRM_ARCH_AARCH64)
		return nrm_error_new("DynamoRIO knows no %s code; use -champsim or -qt",
				     nrm_arch_name(arch));
	if (!output_is_stream(job->output_path) && !g_str_has_suffix(job->output_path, ".gz")) {
		NRM_TRY(list_earlier_files(job->output_path, earlier));
		files.output_path = first;
	}
	NRM_TRY(pieces_write(&files, PIECES_TO_CHOOSE_FROM, write_thread, &export));
	g_hash_table_foreach(earlier, remove_unless_replaced, NULL);
	export_notice_loss(export.kernel, "kernel instructions, which are left out");
	export_notice_loss(export.windows, "gaps and execs, at each of which a window begins");
	export_notice_loss(export.unknown_targets,
			   "indirect branches whose target the trace lacks");
	export_notice_loss(export.without_addresses,
			   "instructions recorded without their data addresses");
	return NULL;
}

static const struct report drmemtrace_report = {
	.name = "drmemtrace",
	.help = "a folder of traces for DynamoRIO's analysers and simulators",
	.default_output = "output.drmemtrace",
	.needs = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.flags = REPORT_OPENS_OUTPUT,
	.shared_options = simpoint_options,
	.run = run_drmemtrace,
};
REPORT_REGISTER(drmemtrace_report);
