/* SPDX-License-Identifier: MIT */
/* What a source of samples reports, in the same form whatever the source. */
#ifndef SWTRACE_ENGINES_SAMPLER_RECORD_H
#define SWTRACE_ENGINES_SAMPLER_RECORD_H

#include "symbols/unwind/registers.h"
#include "swtrace/images/images.h"

enum record_kind {
	RECORD_SAMPLE,
	RECORD_MAP,
	RECORD_FORK, /* Of the new thread or process. */
	RECORD_EXEC,
	RECORD_NAME,
	RECORD_EXIT,
	RECORD_SWITCH_OUT,
	RECORD_SWITCH_IN,
	/* Registers and kernel stack of a thread that is about to leave its CPU. */
	RECORD_SWITCH_STATE,
	/* The stack of a thread that was seen off its CPU. */
	RECORD_WAIT,
	RECORD_LOST_SAMPLES,
	RECORD_LOST_EVENTS,
	RECORD_THROTTLED,
};

struct snapshot {
	struct registers registers; /* None is known of a thread without user code. */
	bool foreign; /* The user code is not of the host's architecture. */
	bool stack_filled; /* The stack may go on past the copy. */
	uint32_t kernel_depth;
	uint32_t stack_size;
	uint64_t *kernel; /* The innermost first. */
	uint8_t *stack; /* From the stack pointer upward. */
};

/* A thread's time off the CPU of which no switch has told, in nanoseconds. */
struct untold {
	uint64_t queued, slept;
};

/* One allocation: release it with g_free(). */
struct record {
	enum record_kind kind;
	pid_t pid;
	pid_t tid;
	uint32_t cpu;
	uint64_t time;
	struct untold untold; /* Before a sample or a switch out. */
	struct snapshot *snapshot;
	union {
		uint64_t weight;
		uint64_t lost;
		struct image_region map;
		const char *name;
		struct {
			pid_t pid, tid;
		} parent;
		struct {
			bool preempted;
		} out;
		struct {
			uint64_t latency; /* Of the wait that ends, the time after the wake-up. */
		} in;
		struct {
			uint64_t since; /* The time of its RECORD_SWITCH_OUT. */
			uint64_t interval; /* The time since the previous look at all threads. */
			enum nrm_sample_state state;
		} wait;
	};
};

/* `head` gives the fields outside the union. Each copies what it is given. */
struct record *record_new(const struct record *head);
/* *copy points to the text, cut to `size` bytes, inside the record. */
struct record *record_with_text(const struct record *head, const char *text, size_t size,
				const char **copy);
struct record *record_with_snapshot(const struct record *head, const struct snapshot *snapshot);
/* For g_ptr_array_sort(). */
int record_compare_times(const void *left, const void *right);

#endif
