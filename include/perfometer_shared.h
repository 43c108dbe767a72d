/* SPDX-License-Identifier: MIT */
/*
 * The memory that a program shares with its agent, a `swtrace monitor`. It is all that joins the
 * two, so the program has no descriptor, thread or signal to look after. Not a public header.
 */
#ifndef PERFOMETER_SHARED_H
#define PERFOMETER_SHARED_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A program that was linked statically may bring version 1, which ends before `snapshots`. */
#define PERFOMETER_SHARED_VERSION 2
/* What the agent inherits: the memory, and a pipe on which it lets perfometer() return. */
#define PERFOMETER_MEMORY_FD 3
#define PERFOMETER_READY_FD 4

#define PERFOMETER_MARKS 1024
#define PERFOMETER_LABEL_BYTES 108
#define PERFOMETER_COUNTERS 32
#define PERFOMETER_NAME_BYTES 48
#define PERFOMETER_HOST_BYTES 68

enum perfometer_state {
	PERFOMETER_STARTING,
	PERFOMETER_RUNNING,
	PERFOMETER_STOP_ASKED,
	PERFOMETER_STOPPED,
};

/* Bits of `sample_wanted`. */
enum perfometer_request {
	PERFOMETER_WANTS_SAMPLE = 1, /* Up to now. */
	PERFOMETER_HAS_MARKED = 2, /* One up to the mark will do. */
};

/* Mark N is in slot N % PERFOMETER_MARKS. Its sequence is 0 while it is written, then N + 1. */
struct perfometer_mark {
	_Atomic uint64_t sequence;
	uint64_t time; /* CLOCK_MONOTONIC in nanoseconds */
	uint32_t color;
	char label[PERFOMETER_LABEL_BYTES];
};

enum perfometer_counter_kind {
	PERFOMETER_UNUSED,
	PERFOMETER_CLAIMED,
	PERFOMETER_COUNT,
	PERFOMETER_GAUGE,
};

/* Threads that race to define a name may each take a slot for it. */
struct perfometer_counter {
	_Atomic double value;
	_Atomic uint32_t kind;
	char name[PERFOMETER_NAME_BYTES];
} __attribute__((aligned(64)));

/* The counters as they stood at a mark, so that each count belongs to the phase that made it. */
struct perfometer_snapshot {
	uint32_t count;
	double values[PERFOMETER_COUNTERS];
};

struct perfometer_shared {
	uint32_t version;
	uint32_t rank;
	uint32_t ranks; /* 0 without MPI. */
	uint32_t port;
	_Atomic uint32_t state; /* A futex. */
	_Atomic uint32_t sample_wanted; /* A futex. */
	_Atomic uint32_t counters_full;
	_Atomic uint64_t mark_count;
	struct perfometer_counter counters[PERFOMETER_COUNTERS];
	struct perfometer_mark marks[PERFOMETER_MARKS];
	struct perfometer_snapshot snapshots[PERFOMETER_MARKS]; /* Each a part of its mark. */
};

/* For rank 0, the file ends with one of these for each rank. */
struct perfometer_peer {
	uint32_t port; /* 0 when the rank is not monitored. */
	char host[PERFOMETER_HOST_BYTES];
};

static inline void perfometer_take_snapshot(const struct perfometer_shared *shared,
					    struct perfometer_snapshot *ret)
{
	uint32_t count = 0;

	for (; count < PERFOMETER_COUNTERS && shared->counters[count].kind; count++)
		ret->values[count] = shared->counters[count].value;
	ret->count = count;
}

static inline void perfometer_futex_wake(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

static inline void perfometer_futex_wait(_Atomic uint32_t *word, uint32_t while_value,
					 const struct timespec *timeout)
{
	syscall(SYS_futex, word, FUTEX_WAIT, while_value, timeout, NULL, 0);
}

#endif
