/* SPDX-License-Identifier: MIT */
/* Turns a thread's registers and stack into its call stack. It knows the host's architecture. */
#ifndef SYMBOLS_UNWIND_UNWIND_H
#define SYMBOLS_UNWIND_UNWIND_H

#include <nrm.h>

#include "symbols/unwind/sites.h"

/* A trace's stack has room for these and for the kernel's. */
#define MOST_USER_FRAMES (NRM_MAX_STACK_DEPTH - 256)

/* What the thread's memory, as it is now, says about the moment of its registers. */
enum stack_age {
	STACK_STOPPED, /* All: the thread has not run since. */
	/* Frames that the copy lacks are kept if each is a call of the next, up to the start. */
	STACK_RECENT,
	STACK_STALE, /* Nothing. */
};

struct thread_stack {
	const struct registers *registers;
	enum stack_age age;
	const uint8_t *copy; /* From the stack pointer upward; may be empty. */
	size_t copy_size;
	bool copy_filled; /* It ends for want of room, not at a page that was not in memory. */
	read_memory_fn *read;
	void *context;
};

struct unwound_frame {
	uint64_t address;
	uint64_t stack; /* The stack pointer when the thread is at that address. */
	uint32_t place; /* From the code's `struct code_place` */
	uint32_t flags; /* enum nrm_frame_flag */
};

struct unwound {
	const struct unwound_frame *frames; /* The innermost first; valid until the next call. */
	size_t depth; /* 0 when the thread is in no known code. */
	enum nrm_stack_end end;
	bool left_copy; /* The stack went on outside the copy. */
};

/* False when there is no code at the address. */
typedef bool locate_code_fn(void *context, uint64_t address, struct code_place *ret);

/* It keeps what it learns about each image, so images must outlive it. */
struct unwinder *unwinder_new(void);
void unwinder_free(struct unwinder *unwinder); /* Accepts NULL. */
struct unwound unwind(struct unwinder *unwinder, const struct thread_stack *stack,
		      locate_code_fn *locate, void *context);

#endif
