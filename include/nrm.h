/* SPDX-License-Identifier: MIT */
/*
 * libnrm: reads .nrm2 traces. docs/format.md specifies the file.
 *
 * A trace holds definitions (tasks, modules, mappings, symbols, blocks, stack frames), which are
 * all known once it is open, and events, which are read in time order. Ids count from 1; 0 means
 * none. Structures that the library hands out may grow at their end, and live until the trace is
 * closed unless a comment says otherwise.
 *
 * There are two ways to read. A reader is the simple one. A trace with cursors lets several threads
 * read at once, and needs memory only for the distinct code, however many processes ran it.
 */
#ifndef NRM_H
#define NRM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NRM_API __attribute__((visibility("default")))
#define NRM_MUST_CHECK __attribute__((warn_unused_result))

#define NRM_FORMAT_VERSION 2

/* Limits of the format. docs/format.md says what happens past each. */
#define NRM_MAX_INSN_BYTES 15
#define NRM_MAX_INSN_ACCESSES 64
#define NRM_MAX_INSN_EFFECTS 32
#define NRM_MAX_BLOCK_INSNS 512
#define NRM_MAX_BLOCK_VALUES 255
#define NRM_MAX_BLOCKS 0xffffff
#define NRM_MAX_TASKS 0xfffff
#define NRM_MAX_STACK_DEPTH 4096
#define NRM_MAX_TEXT 65535
#define NRM_MAX_EVENT_DATA 65536

/* Errors. A function that can fail returns NULL on success. */

struct nrm_error;

/* The cause and, where there is one, the remedy. */
NRM_API const char *nrm_error_message(const struct nrm_error *error);
/* The errno value behind the error, or 0. */
NRM_API int nrm_error_errno(const struct nrm_error *error);
NRM_API void nrm_error_free(struct nrm_error *error); /* Accepts NULL. */

/* The header. */

enum nrm_capability {
	NRM_CAP_INSTRUCTIONS = 1 << 0,
	NRM_CAP_DATA = 1 << 1,
	NRM_CAP_KERNEL = 1 << 2,
	NRM_CAP_REGISTERS = 1 << 3,
	NRM_CAP_SAMPLES = 1 << 4,
	NRM_CAP_WAITS = 1 << 5,
	NRM_CAP_COUNTERS = 1 << 6,
	NRM_CAP_PHYSICAL = 1 << 7, /* NRM_EVENT_PAGE */
	NRM_CAP_VALUES = 1 << 8, /* The data of loads, stores and system calls. */
};

enum nrm_arch_id {
	NRM_ARCH_X86_64 = 1,
	NRM_ARCH_PPC64LE = 2,
	NRM_ARCH_PPC64 = 3,
	NRM_ARCH_AARCH64 = 4,
};

struct nrm_info {
	uint32_t version;
	uint32_t arch; /* enum nrm_arch_id */
	uint32_t capabilities; /* enum nrm_capability */
	uint32_t cpus;
	uint64_t cpu_hz; /* 0 when unknown. */
	uint64_t start_time; /* CLOCK_MONOTONIC in nanoseconds, as every event time. */
	uint64_t start_realtime; /* The same moment in nanoseconds since 1970. */
	const char *engine;
	const char *command;
	const char *host;
	const char *kernel;
	/* The reader computes the rest. */
	uint64_t end_time;
	uint64_t instructions;
	uint32_t tasks, modules, mappings, symbols, frames, blocks; /* How many are defined. */
};

/* Definitions. */

/* A thread, from its start or its last exec. Names are the last that it had. */
struct nrm_task {
	uint32_t id;
	int32_t pid;
	int32_t tid;
	const char *process_name;
	const char *thread_name;
	uint64_t instructions; /* Computed by the reader. */
	/* Tasks with the same number have the same placements; 0 when every block ran at home. */
	uint32_t space;
};

enum nrm_module_kind {
	NRM_MODULE_FILE = 0,
	NRM_MODULE_VDSO = 1,
	NRM_MODULE_ANONYMOUS = 2, /* Also JIT code. */
	NRM_MODULE_KERNEL = 3,
	NRM_MODULE_KERNEL_MODULE = 4,
};

struct nrm_module {
	uint32_t id;
	uint32_t kind; /* enum nrm_module_kind */
	const char *path;
	const char *build_id; /* Lower-case hex, or empty. */
};

/* A part of a module in memory. A library loaded later at the same address is another mapping. */
struct nrm_mapping {
	uint32_t id;
	uint32_t module;
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t bias; /* Run-time address minus the module's own (ELF) address. */
};

struct nrm_symbol {
	uint32_t id;
	uint32_t module;
	uint64_t start; /* In the module's own addresses. */
	uint64_t size;
	const char *name; /* Not demangled. */
};

#define NRM_NO_VALUE 0xff

enum nrm_operand_form {
	/* `size` bytes at the address. */
	NRM_OPERAND_PLAIN = 0,
	/*
	 * Elements of `size` bytes from value[base] up to, not including, value[extra], upward or
	 * downward; none when the two are equal. Segment and displacement are added.
	 */
	NRM_OPERAND_RANGE = 1,
	/* `lanes` adjacent elements of `size` bytes; each stretch of active lanes is one access. */
	NRM_OPERAND_MASKED = 2,
	/* One access for each active lane; the lanes' signed indexes are packed from value[index].
	 */
	NRM_OPERAND_GATHER = 3,
	/* An address, as for a plain operand, that is only a hint to the caches. */
	NRM_OPERAND_PREFETCH = 4,
	NRM_OPERAND_FLUSH = 5,
};

enum nrm_operand_flag {
	NRM_OPERAND_WRITE = 1 << 0,
	NRM_OPERAND_ADDRESS32 = 1 << 1, /* Cut to 32 bits before the segment is added. */
	/* The mask is the lanes' sign bits, packed from value[extra], not the bits of that value.
	 */
	NRM_OPERAND_SIGN_MASK = 1 << 2,
	NRM_OPERAND_INDEX32 = 1 << 3, /* Gather indexes have 32 bits, not 64. */
	/* The displacement is an address in the block's module, and moves with the block. */
	NRM_OPERAND_RELATIVE = 1 << 4,
};

/*
 * How a data address follows from the values recorded with each execution of a block:
 * value[segment] + value[base] + (value[index] << shift) + displacement, where a term that is
 * NRM_NO_VALUE counts as 0. A read-modify-write is two operands.
 */
struct nrm_operand {
	int64_t displacement;
	uint32_t size;
	uint8_t form; /* enum nrm_operand_form */
	uint8_t flags; /* enum nrm_operand_flag */
	uint8_t segment;
	uint8_t base;
	uint8_t index;
	uint8_t shift;
	uint8_t extra;
	uint8_t lanes;
};

enum nrm_effect_flag {
	NRM_EFFECT_MEMORY = 1 << 0, /* The data of the instruction's operand number `target`. */
	NRM_EFFECT_RELATIVE = 1 << 1, /* The addend moves with the block. */
	NRM_EFFECT_STATUS = 1 << 2, /* x86's flags as lahf and seto leave them in ax. */
	NRM_EFFECT_OPERATION =
		1 << 3, /* x86's flags after `operation` on the value and the other. */
	NRM_EFFECT_NARROW = 1 << 4, /* Only the low 32 bits of the sum count. */
};

enum nrm_operation {
	NRM_OPERATION_ADD = 0,
	NRM_OPERATION_SUBTRACT = 1,
	NRM_OPERATION_AND = 2,
};

/*
 * What an instruction left in a register, or loaded or stored: the `size` bytes from
 * value[value] on, with the addend added to the first. nrm_insn_values() works it out.
 */
struct nrm_effect {
	int64_t addend;
	uint8_t target; /* A register, as for nrm_register_name(). */
	uint8_t flags; /* enum nrm_effect_flag */
	uint8_t size;
	uint8_t value; /* Or NRM_NO_VALUE. */
	uint8_t operation; /* enum nrm_operation */
	uint8_t width; /* Of its operands, in bytes. */
	uint8_t other; /* A value, or NRM_NO_VALUE. */
	int64_t other_addend;
};

struct nrm_insn {
	uint64_t address;
	uint16_t first_operand; /* Its operands in the block's array. */
	uint8_t operand_count;
	uint8_t length;
	uint8_t bytes[NRM_MAX_INSN_BYTES + 1];
	uint16_t first_effect;
	uint8_t effect_count;
};

enum nrm_block_flag {
	NRM_BLOCK_KERNEL = 1 << 0,
};

/*
 * Instructions of one mapping that ran one after the other, all of them each time. A block may
 * continue past branches, calls and returns, so its addresses need not be adjacent, and an
 * instruction may be in many blocks. Changed code gets new blocks with a higher generation.
 * In an nrm_trace, `mapping` is the block's home: see nrm_trace_placement().
 */
struct nrm_block {
	uint32_t id;
	uint32_t mapping;
	uint32_t generation;
	uint32_t flags; /* enum nrm_block_flag */
	uint32_t insn_count;
	uint32_t operand_count;
	uint32_t value_count;
	const struct nrm_insn *insns;
	const struct nrm_operand *operands;
	const struct nrm_effect *effects; /* With --regs. A step has events in their place. */
};

enum nrm_frame_flag {
	NRM_FRAME_KERNEL = 1 << 0,
	NRM_FRAME_RETURN = 1 << 1, /* A return address: look up the byte before it. */
};

/* A call stack is its innermost frame. A frame's caller has a lower id. */
struct nrm_frame {
	uint32_t id;
	uint32_t caller;
	uint32_t mapping;
	uint32_t flags; /* enum nrm_frame_flag */
	uint64_t address;
};

/* Events. Ignore a kind, reason or state that you do not know: later versions add some. */

enum nrm_event_kind {
	NRM_EVENT_RUN = 1,
	NRM_EVENT_TASK = 2, /* text: the new name, or the path of an exec */
	NRM_EVENT_MAP = 3, /* text: the path or a name such as [stack]; replaces what it overlaps */
	NRM_EVENT_UNMAP = 4,
	NRM_EVENT_TRANSITION = 5,
	NRM_EVENT_SAMPLE = 6,
	NRM_EVENT_COUNTER = 7, /* text: the counter's name */
	NRM_EVENT_MARK = 8, /* text: the label */
	NRM_EVENT_GAP = 9, /* text: details, or empty */
	NRM_EVENT_REGISTER = 10, /* text: its name. The instruction before the event wrote it. */
	NRM_EVENT_RESULT = 11, /* A system call returns to the program. */
	NRM_EVENT_WRITTEN = 12, /* Memory that the kernel wrote; follows its call's result. */
	NRM_EVENT_OUTER_FRAME = 13, /* A call that was under way when recording began or resumed. */
	NRM_EVENT_PAGE = 14, /* Precedes the task's first use of the page at that physical place. */
	NRM_EVENT_MEMORY = 15, /* data: what memory holds */
	NRM_EVENT_STATE = 16, /* data: every register, each as its id, its size and its bytes */
};

enum nrm_task_change {
	NRM_TASK_START = 0, /* value: the tid that made it, or 0 when it was already running */
	NRM_TASK_FORK = 1, /* value: the new process */
	NRM_TASK_THREAD = 2, /* value: the new thread */
	NRM_TASK_EXEC = 3,
	NRM_TASK_EXIT = 4, /* value: the wait status, or NRM_STATUS_UNKNOWN */
	NRM_TASK_NAME = 5,
	NRM_TASK_DETACH = 6,
	NRM_TASK_STACK = 7, /* value: the stack pointer where recording starts or resumes */
};

#define NRM_STATUS_UNKNOWN UINT64_MAX

enum nrm_transition_kind {
	NRM_TRANSITION_SYSCALL = 0, /* number: the call; follows the instruction that made it */
	NRM_TRANSITION_SIGNAL = 1, /* number: the signal; address: the interrupted instruction */
	NRM_TRANSITION_SIGNAL_RETURN = 2,
	NRM_TRANSITION_FAULT = 3, /* number: the vector; address: the faulting data address */
	NRM_TRANSITION_INTERRUPT = 4, /* number: the vector */
	NRM_TRANSITION_SWITCH_OUT = 5, /* number: the CPU */
	NRM_TRANSITION_SWITCH_IN = 6, /* number: the CPU */
	NRM_TRANSITION_CPU = 7, /* number: the CPU on which what follows runs */
};

enum nrm_gap_reason {
	NRM_GAP_OFF = 0, /* Tracing was off, or outside --function. */
	NRM_GAP_SKIPPED = 1, /* --skip, or between the windows of --every. */
	NRM_GAP_OVERWRITTEN = 2, /* --last, or a buffer that wraps. */
	NRM_GAP_BUFFER_FULL = 3,
	NRM_GAP_UNSTEPPABLE = 4, /* Code that ran and cannot be observed; text says why. */
	NRM_GAP_KERNEL_ENTRY = 5,
	NRM_GAP_PREEMPTED = 6,
	NRM_GAP_UNSUPPORTED = 7, /* Such as a 32-bit program. */
	NRM_GAP_KILLED = 8,
	NRM_GAP_LOST_SAMPLES = 9,
	NRM_GAP_DAMAGED = 10, /* A chunk of the file is unreadable. */
	NRM_GAP_CORRUPT_BUFFER = 11, /* The traced program wrote over its trace buffer. */
	NRM_GAP_DATA_ADDRESS = 12, /* The instruction before the event lacks its data addresses. */
	NRM_GAP_DISCONNECTED = 13, /* A monitored program was out of reach. */
};

enum nrm_memory_source {
	NRM_MEMORY_LOADED = 0, /* By the instruction before the event. */
	NRM_MEMORY_STORED = 1,
	NRM_MEMORY_KERNEL = 2, /* It follows an NRM_EVENT_WRITTEN. */
	NRM_MEMORY_SEEN = 3, /* The recorder looked, as at a crash. */
};

enum nrm_sample_state {
	NRM_SAMPLE_RUNNING = 0,
	NRM_SAMPLE_RUNNABLE = 1, /* Waiting for a CPU. */
	NRM_SAMPLE_LOCK = 2,
	NRM_SAMPLE_IO = 3,
	NRM_SAMPLE_SLEEP = 4,
	NRM_SAMPLE_BLOCKED = 5, /* For another or an unknown reason. */
	NRM_SAMPLE_IDLE = 6,
};

enum nrm_stack_end {
	NRM_STACK_WHOLE = 0,
	NRM_STACK_CUT_COPY = 1, /* The copy of the stack was too small. */
	NRM_STACK_CUT_UNWIND = 2, /* A frame has no unwind information. */
	NRM_STACK_CUT_DEPTH = 3,
	NRM_STACK_MISSING = 4,
};

#define NRM_EVENT_NUMBERS 9
#define NRM_SYSCALL_ARGUMENTS 6

struct nrm_event {
	uint32_t kind; /* enum nrm_event_kind */
	const struct nrm_task *task;
	uint64_t time;
	uint64_t position; /* Instructions of the selected tasks before this event. */
	const char *text; /* Never NULL when read. */
	union {
		uint64_t numbers[NRM_EVENT_NUMBERS];
		/* Blocks in the order in which they ran; each takes its value_count values. */
		struct {
			uint64_t block_count;
			uint64_t instructions;
			const uint32_t *blocks;
			const uint64_t *values;
			/*
			 * A cursor gives a block that its selection cuts as a run of its own: the
			 * `instructions` from this one on. Otherwise 0.
			 */
			uint64_t first;
		} run;
		struct {
			uint64_t what; /* enum nrm_task_change */
			uint64_t value;
		} change;
		/* Code and data alike. `protection` holds PROT_ bits. */
		struct {
			uint64_t start, end, file_offset, protection;
		} map;
		struct {
			uint64_t what; /* enum nrm_transition_kind */
			uint64_t number, address;
		} transition;
		/* NRM_TRANSITION_SYSCALL. The arguments are 0 in a trace of format 1. */
		struct {
			uint64_t what, number, unused;
			uint64_t arguments[NRM_SYSCALL_ARGUMENTS];
		} syscall;
		/* NRM_TRANSITION_FAULT and NRM_TRANSITION_INTERRUPT. */
		struct {
			uint64_t what, number, data_address;
			uint64_t interrupted; /* The instruction that was next; 0 when not known. */
		} exception;
		/* NRM_TRANSITION_SIGNAL. What follows `address` is 0 when it is not known. */
		struct {
			uint64_t what, number, address;
			int64_t code; /* si_code */
			uint64_t data_address; /* si_addr, of a fault */
			/* Of a fault: the instruction at `address`, which did not complete. */
			uint64_t mapping, length;
			uint64_t bytes[2]; /* The first is the lowest byte of bytes[0]. */
		} signal;
		struct {
			uint64_t number; /* The call. */
			int64_t value; /* A failure is a negative errno value on every architecture.
					*/
		} result;
		struct {
			uint64_t
				address; /* 0 when the place is not known, as can be for readv(). */
			uint64_t size;
		} written;
		/* Outermost first. The one of depth 0 replaces the thread's whole stack. */
		struct {
			uint64_t depth;
			uint64_t return_address;
			uint64_t stack_pointer; /* Once the call has returned; 0 when unknown. */
			uint64_t mapping; /* Of the return address. */
			uint64_t flags; /* enum nrm_frame_flag */
		} outer;
		struct {
			uint64_t address, physical, size;
		} page;
		/* NRM_EVENT_MEMORY, and the size of NRM_EVENT_STATE. */
		struct {
			uint64_t address, size;
			uint64_t source; /* enum nrm_memory_source */
		} memory;
		struct {
			uint64_t frame; /* The innermost, or 0. */
			/* Nanoseconds, or events where the property "sample.unit" names another. */
			uint64_t weight;
			uint64_t state; /* enum nrm_sample_state */
			uint64_t stack_end; /* enum nrm_stack_end */
			uint64_t cpu;
		} sample;
		struct {
			double value;
		} counter;
		struct {
			uint64_t color; /* 0xRRGGBB */
		} mark;
		struct {
			uint64_t reason; /* enum nrm_gap_reason */
			uint64_t count; /* Instructions or samples missing; 0 when unknown. */
		} gap;
		struct {
			uint64_t size; /* Bytes, at most 64. */
			uint64_t value[8]; /* Least significant word first. */
		} reg;
	};
	const uint8_t *data; /* memory.size bytes, for the kinds that have data. */
};

/* Lower-case words for the enumerations; "unknown" for a value of a later version. */
NRM_API const char *nrm_event_kind_name(uint64_t kind);
NRM_API const char *nrm_task_change_name(uint64_t what);
NRM_API const char *nrm_transition_name(uint64_t what);
NRM_API const char *nrm_gap_reason_name(uint64_t reason);
NRM_API const char *nrm_sample_state_name(uint64_t state);

#define NRM_ALL UINT64_MAX

/* A trace: the file and its definitions. Reading never changes it, so threads may share it. */

struct nrm_trace;

/* Opens a damaged or unfinished file too: see nrm_cursor_damage(). */
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_trace_open(const char *path, struct nrm_trace **ret);
NRM_API void nrm_trace_close(struct nrm_trace *trace); /* After its cursors. Accepts NULL. */

NRM_API const struct nrm_info *nrm_trace_info(const struct nrm_trace *trace);
/* The last value stored under a key such as "sample.event", or NULL. */
NRM_API const char *nrm_trace_property(const struct nrm_trace *trace, const char *key);
/* The first fault that opening found and its byte offset, or NULL. */
NRM_API const char *nrm_trace_damage(const struct nrm_trace *trace);

/* Each returns NULL for an id that is not defined. Ids run from 1 without holes. */
NRM_API const struct nrm_task *nrm_trace_task(const struct nrm_trace *trace, uint32_t id);
NRM_API const struct nrm_module *nrm_trace_module(const struct nrm_trace *trace, uint32_t id);
NRM_API const struct nrm_mapping *nrm_trace_mapping(const struct nrm_trace *trace, uint32_t id);
NRM_API const struct nrm_symbol *nrm_trace_symbol(const struct nrm_trace *trace, uint32_t id);
NRM_API const struct nrm_frame *nrm_trace_frame(const struct nrm_trace *trace, uint32_t id);
/* Never NULL for a block of a run. */
NRM_API const struct nrm_block *nrm_trace_block(const struct nrm_trace *trace, uint32_t id);
/* The function that holds an address of a mapping, or NULL. */
NRM_API const struct nrm_symbol *nrm_trace_symbol_at(const struct nrm_trace *trace,
						     uint32_t mapping, uint64_t address);

/*
 * A block is defined once, at the addresses of its home mapping, for all processes that run it.
 * A placement says where one task has that code. Events other than runs hold real addresses.
 */
struct nrm_placement {
	uint32_t mapping; /* The task's own. */
	uint64_t shift; /* Add it to the block's addresses; give it to nrm_insn_accesses_at(). */
};

/* `home` is a block's mapping. The answer is the same at all times, and for all of one `space`. */
NRM_API struct nrm_placement nrm_trace_placement(const struct nrm_trace *trace,
						 const struct nrm_task *task, uint32_t home);

/* A cursor: a place in a trace's events. One thread at a time may use it. */

struct nrm_cursor;

/* Zero the fields that you do not set. An event belongs with the instruction before it. */
struct nrm_selection {
	int32_t tid; /* Only this thread; 0 for all. */
	uint32_t task_count; /* Only the tasks with these ids; 0 for all. */
	const uint32_t *tasks;
	uint64_t skip; /* Instructions of those tasks to pass over, */
	uint64_t count; /* and to read, or NRM_ALL. */
	/* Only one of `shards` equal, consecutive parts of all that, from 0. Positions stay. */
	uint32_t shard, shards;
	bool from_end; /* The `count` instructions that end `skip` before the end. */
	bool no_threads; /* Decode on the calling thread, not ahead on others. */
	bool no_runs; /* Only the other events, much faster. It excludes a range, and peeking. */
	uint64_t reserved[4];
};

/* A NULL selection is everything. It seeks, so the cost does not grow with `skip`. */
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_cursor_open(const struct nrm_trace *trace,
							 const struct nrm_selection *selection,
							 struct nrm_cursor **ret);
NRM_API void nrm_cursor_close(struct nrm_cursor *cursor); /* Accepts NULL. */
/* Starts again. */
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_cursor_select(struct nrm_cursor *cursor,
							   const struct nrm_selection *selection);
/* *ret is borrowed until the next call, and is NULL at the end. */
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_cursor_next(struct nrm_cursor *cursor,
							 const struct nrm_event **ret);
/*
 * Looks ahead in the task of the last event, also past the selection's end: at its next event, or
 * with `again` at the one after the last look. NULL at the task's end, and after a run. Of a run,
 * only blocks[0] and `first` are set. The last event stays valid.
 */
NRM_API const struct nrm_event *nrm_cursor_peek(struct nrm_cursor *cursor, bool again);
/*
 * NULL while all that has been read is whole, else the first fault and its byte offset. Ask after
 * the last event, since a chunk is checked when it is read.
 */
NRM_API const char *nrm_cursor_damage(const struct nrm_cursor *cursor);

/* Physical addresses, in a trace with NRM_CAP_PHYSICAL. One thread at a time may use the pages. */

struct nrm_pages;

NRM_API struct nrm_pages *nrm_pages_new(void); /* NULL when memory has run out. */
NRM_API void nrm_pages_free(struct nrm_pages *pages); /* Accepts NULL. */
/* Makes them as they are where a selection starts. That reads all before it, or since the last. */
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_pages_seek(struct nrm_pages *pages,
							const struct nrm_trace *trace,
							const struct nrm_selection *selection);
/* Give it each event from there on. */
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_pages_apply(struct nrm_pages *pages,
							 const struct nrm_event *event);
/* False when the trace does not say where the address lies. */
NRM_API bool nrm_pages_find(struct nrm_pages *pages, const struct nrm_task *task, uint64_t address,
			    uint64_t *ret);

/*
 * A reader: a trace and one cursor, whose blocks all have their real addresses. One thread at a
 * time may use it. Calls without a comment are those of the trace or the cursor.
 */

struct nrm_reader;

NRM_API NRM_MUST_CHECK struct nrm_error *nrm_reader_open(const char *path, struct nrm_reader **ret);
NRM_API void nrm_reader_close(struct nrm_reader *reader);
NRM_API const struct nrm_trace *nrm_reader_trace(const struct nrm_reader *reader);

NRM_API const struct nrm_info *nrm_reader_info(const struct nrm_reader *reader);
NRM_API const char *nrm_reader_property(const struct nrm_reader *reader, const char *key);
NRM_API const char *nrm_reader_damage(const struct nrm_reader *reader);

NRM_API const struct nrm_task *nrm_reader_task(const struct nrm_reader *reader, uint32_t id);
NRM_API const struct nrm_module *nrm_reader_module(const struct nrm_reader *reader, uint32_t id);
NRM_API const struct nrm_mapping *nrm_reader_mapping(const struct nrm_reader *reader, uint32_t id);
NRM_API const struct nrm_symbol *nrm_reader_symbol(const struct nrm_reader *reader, uint32_t id);
NRM_API const struct nrm_frame *nrm_reader_frame(const struct nrm_reader *reader, uint32_t id);
/* Reading defines a further block for one that ran away from its home, or that a selection cuts. */
NRM_API const struct nrm_block *nrm_reader_block(const struct nrm_reader *reader, uint32_t id);
NRM_API const struct nrm_symbol *nrm_reader_symbol_at(const struct nrm_reader *reader,
						      uint32_t mapping, uint64_t address);

/*
 * Starts again with the events of one thread (of all when tid is 0), after `skip` of their
 * instructions and for `count` of them.
 */
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_reader_select(struct nrm_reader *reader, int32_t tid,
							   uint64_t skip, uint64_t count);
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_reader_next(struct nrm_reader *reader,
							 const struct nrm_event **ret);

struct nrm_access {
	uint64_t address;
	uint64_t size;
	bool write;
};

/* The accesses of one instruction of a block, given the values of one execution of the block. */
NRM_API unsigned int nrm_insn_accesses(const struct nrm_block *block, const struct nrm_insn *insn,
				       const uint64_t *values,
				       struct nrm_access out[NRM_MAX_INSN_ACCESSES]);

/* The same for a block that ran `shift` bytes from its own addresses. */
NRM_API unsigned int nrm_insn_accesses_at(const struct nrm_block *block,
					  const struct nrm_insn *insn, const uint64_t *values,
					  uint64_t shift,
					  struct nrm_access out[NRM_MAX_INSN_ACCESSES]);

/* A prefetch or a flush. It is no access, and its address need not be mapped. */
struct nrm_hint {
	uint64_t address;
	uint32_t form; /* NRM_OPERAND_PREFETCH or NRM_OPERAND_FLUSH; 0 for none */
	bool write; /* A prefetch for writing. */
};

/* An instruction has at most one. */
NRM_API struct nrm_hint nrm_insn_hint(const struct nrm_block *block, const struct nrm_insn *insn,
				      const uint64_t *values, uint64_t shift);

/* Registers with values are those of x86-64. Their ids differ from those of struct nrm_facts. */
#define NRM_REGISTER_LIMIT 76
#define NRM_REGISTER_BYTES 64

/* Such as "rax", "rflags" or, for 32 bytes of vector register 3, "ymm3". NULL for no register. */
NRM_API const char *nrm_register_name(uint32_t id, uint32_t size);
/* NRM_REGISTER_LIMIT for a name that is not known. */
NRM_API uint32_t nrm_register_id(const char *name);

/* One effect of one execution. */
struct nrm_value {
	struct nrm_access access; /* Its size is 0 for a register. */
	uint32_t target; /* The register or the operand. */
	uint32_t size; /* A longer access, that of `rep stos`, repeats the bytes. */
	uint8_t bytes[NRM_REGISTER_BYTES];
};

NRM_API unsigned int nrm_insn_values(const struct nrm_block *block, const struct nrm_insn *insn,
				     const uint64_t *values, uint64_t shift,
				     struct nrm_value out[NRM_MAX_INSN_EFFECTS]);

struct nrm_executed {
	const struct nrm_task *task;
	const struct nrm_block *block;
	const struct nrm_insn *insn;
	unsigned int access_count;
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
};

/* Instead of nrm_reader_next(): one instruction at a time, and no other events. */
NRM_API NRM_MUST_CHECK struct nrm_error *nrm_reader_next_insn(struct nrm_reader *reader,
							      const struct nrm_executed **ret);

/* What an instruction's bytes say, on any host. */

enum nrm_flow {
	NRM_FLOW_NONE = 0,
	NRM_FLOW_CONDITIONAL = 1,
	NRM_FLOW_JUMP = 2,
	NRM_FLOW_INDIRECT_JUMP = 3,
	NRM_FLOW_CALL = 4,
	NRM_FLOW_INDIRECT_CALL = 5,
	NRM_FLOW_RETURN = 6,
	NRM_FLOW_SYSCALL = 7,
	NRM_FLOW_INTERRUPT_RETURN = 8,
	NRM_FLOW_TRAP = 9,
};

enum nrm_category {
	NRM_CATEGORY_UNKNOWN = 0,
	NRM_CATEGORY_INTEGER = 1,
	NRM_CATEGORY_MULTIPLY = 2,
	NRM_CATEGORY_DIVIDE = 3,
	NRM_CATEGORY_MOVE = 4, /* Also plain loads and stores. */
	NRM_CATEGORY_BRANCH = 5,
	NRM_CATEGORY_FLOAT = 6,
	NRM_CATEGORY_VECTOR = 7,
	NRM_CATEGORY_STRING = 8,
	NRM_CATEGORY_ATOMIC = 9, /* Also fences. */
	NRM_CATEGORY_SYSTEM = 10,
	NRM_CATEGORY_NOP = 11, /* Also hints and prefetches. */
	NRM_CATEGORY_COUNT,
};

enum nrm_fact {
	NRM_FACT_LOAD = 1 << 0,
	NRM_FACT_STORE = 1 << 1,
	NRM_FACT_TARGET = 1 << 2, /* `target` is set. */
	NRM_FACT_CONDITIONAL = 1 << 3, /* May fall through: also conditional calls and returns. */
};

/* Register ids are below NRM_REG_LIMIT; every width of a register has the same one. */
#define NRM_REG_STACK 1
#define NRM_REG_FLAGS 2
#define NRM_REG_LIMIT 112
#define NRM_MAX_FACT_REGS 8

struct nrm_facts {
	uint64_t target;
	uint32_t access_size; /* Bytes of its first memory operand, or 0. */
	uint8_t length;
	uint8_t flow; /* enum nrm_flow */
	uint8_t category; /* enum nrm_category */
	uint8_t flags; /* enum nrm_fact */
	/* Without the program counter; the unused entries are 0. */
	uint8_t reads[NRM_MAX_FACT_REGS];
	uint8_t writes[NRM_MAX_FACT_REGS];
};

/* False for an unknown encoding or architecture; *ret is then all zero. */
NRM_API bool nrm_decode(uint32_t arch, const uint8_t *bytes, size_t size, uint64_t address,
			struct nrm_facts *ret);

/* No system call has a number this high. */
#define NRM_SYSCALL_LIMIT 1024

static inline bool nrm_result_is_failure(int64_t value)
{
	return value < 0 && value >= -4095;
}

/* NULL for a number that this version does not know; it then counts as taking all arguments. */
NRM_API const char *nrm_syscall_name(uint32_t arch, uint64_t number);
NRM_API unsigned int nrm_syscall_argument_count(uint32_t arch, uint64_t number);
NRM_API const char *nrm_arch_name(uint32_t arch);
NRM_API const char *nrm_category_name(uint32_t category);

#ifdef __cplusplus
}
#endif

#endif
