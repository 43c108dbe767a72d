/* SPDX-License-Identifier: MIT */
/*
 * libnrm's inspector: the registers and the memory of a traced program at any instruction, and
 * searches in both directions. It only reads the trace, and never runs code from it. What the trace
 * does not tell is unknown. One thread at a time may use an inspector. It ends the program when
 * memory runs out, and takes a damaged chunk for a gap.
 */
#ifndef NRM_INSPECT_H
#define NRM_INSPECT_H

#include <nrm.h>

#ifdef __cplusplus
extern "C" {
#endif

struct nrm_inspector;

/* The trace must outlive it. */
NRM_API struct nrm_inspector *nrm_inspector_new(const struct nrm_trace *trace);
NRM_API void nrm_inspector_free(struct nrm_inspector *inspector); /* Accepts NULL. */
/* As nrm_cursor_damage(). */
NRM_API const char *nrm_inspector_damage(const struct nrm_inspector *inspector);

/* A task that has run `index` of its instructions. The time tells how far the others are. */
struct nrm_moment {
	const struct nrm_task *task;
	uint64_t index;
	uint64_t time;
};

/* Just before a task's instruction, or at the task's end. */
NRM_API struct nrm_moment nrm_moment_of(struct nrm_inspector *inspector,
					const struct nrm_task *task, uint64_t index);
/* Just before the instruction at a position of the whole trace. False past the last. */
NRM_API bool nrm_moment_at(struct nrm_inspector *inspector, uint64_t position,
			   struct nrm_moment *ret);
NRM_API uint64_t nrm_moment_position(struct nrm_inspector *inspector, struct nrm_moment moment);
/* Where another task is at that moment. False when it has not begun, or has ended. */
NRM_API bool nrm_moment_beside(struct nrm_inspector *inspector, struct nrm_moment moment,
			       const struct nrm_task *task, struct nrm_moment *ret);
/* Whether two tasks are threads of one process, between the same execs. */
NRM_API bool nrm_same_process(struct nrm_inspector *inspector, const struct nrm_task *a,
			      const struct nrm_task *b);

/* One executed instruction. `values` is valid until the inspector's next call. */
struct nrm_inspected {
	const struct nrm_block *block;
	const struct nrm_insn *insn;
	const uint64_t *values;
	struct nrm_placement placement;
	uint64_t address; /* At run time. */
};

NRM_API bool nrm_inspect_instruction(struct nrm_inspector *inspector, const struct nrm_task *task,
				     uint64_t index, struct nrm_inspected *ret);

/* How a task ended. The events have no texts, and kind 0 when there is none. */
struct nrm_ending {
	struct nrm_event exit;
	/* The signal that killed it, in the task that took it. */
	struct nrm_event signal;
	/* Its last fault, which a handler may have had before the end; the position is an index. */
	struct nrm_event fault;
	struct nrm_event call; /* A system call that it was in. */
	/* Its count of instructions, less the kernel code with which a signal ended it. */
	uint64_t index;
};

NRM_API struct nrm_ending nrm_inspect_ending(struct nrm_inspector *inspector,
					     const struct nrm_task *task);

/* By the ids of nrm_register_name(). Without --regs, only what addresses give away is known. */
struct nrm_registers {
	uint8_t known[NRM_REGISTER_LIMIT]; /* How many bytes, from the lowest. */
	uint8_t bytes[NRM_REGISTER_LIMIT][NRM_REGISTER_BYTES];
};

NRM_API void nrm_inspect_registers(struct nrm_inspector *inspector, struct nrm_moment moment,
				   struct nrm_registers *ret);
/* The task's last instruction before the moment that wrote a register. False for none. */
NRM_API bool nrm_inspect_register_writer(struct nrm_inspector *inspector, struct nrm_moment moment,
					 uint32_t id, uint64_t *index);

enum nrm_byte_state {
	NRM_BYTE_UNKNOWN = 0,
	NRM_BYTE_KNOWN = 1,
	NRM_BYTE_UNTOUCHED = 2, /* It is as it was mapped: only its file can tell. */
};

/* Fills in `size` bytes, and an enum nrm_byte_state for each. */
NRM_API void nrm_inspect_memory(struct nrm_inspector *inspector, struct nrm_moment moment,
				uint64_t address, size_t size, uint8_t *bytes, uint8_t *states);

enum nrm_touch_kind {
	NRM_TOUCH_NONE = 0,
	NRM_TOUCH_EXECUTION = 1,
	NRM_TOUCH_LOAD = 2,
	NRM_TOUCH_STORE = 3,
	NRM_TOUCH_KERNEL = 4, /* It wrote, in a system call or to deliver a signal. */
	NRM_TOUCH_SEEN = 5,
	NRM_TOUCH_GAP = 6, /* Code that is not in the trace may have written anywhere. */
	NRM_TOUCH_UNPLACED = 7, /* So may a system call whose buffers are not known. */
};

#define NRM_NO_CALL UINT64_MAX

struct nrm_touch {
	uint32_t kind; /* enum nrm_touch_kind */
	struct nrm_moment after; /* The instruction is the one before it. */
	/* It happened between after.time and this, so touches whose times overlap have no order. */
	uint64_t until;
	uint64_t address, size;
	uint64_t call; /* The system call's number, or NRM_NO_CALL. */
};

/* For each byte, the last write before a moment, by any thread of the process or before a fork. */
struct nrm_byte_history {
	struct nrm_touch write;
	struct nrm_touch rival; /* The last write by another thread, if it may have been later. */
	struct nrm_touch doubt; /* The last gap or unplaced write, if it was later. */
};

NRM_API void nrm_inspect_writers(struct nrm_inspector *inspector, struct nrm_moment moment,
				 uint64_t address, size_t size, struct nrm_byte_history *ret);

struct nrm_watch {
	uint64_t address, size;
	bool loads, stores;
};

struct nrm_search {
	bool backward;
	const uint64_t *breakpoints;
	size_t breakpoint_count;
	const struct nrm_watch *watches;
	size_t watch_count;
};

/* The nearest hit in the moment's process. The instruction right at the moment is no breakpoint. */
NRM_API struct nrm_touch nrm_inspect_search(struct nrm_inspector *inspector,
					    struct nrm_moment moment,
					    const struct nrm_search *search);

#ifdef __cplusplus
}
#endif

#endif
