/* SPDX-License-Identifier: MIT */
/*
 * The memory that the collector shares with the plugin in every emulated process. Nothing else
 * connects them, since the emulated program owns all file descriptors. That program can also write
 * here, so the collector copies and checks whatever it reads.
 */
#ifndef SWTRACE_ENGINES_QEMU_SHARED_H
#define SWTRACE_ENGINES_QEMU_SHARED_H

#include <limits.h>
#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* In the collector's directory: a link to the memory. */
#define QEMU_SHARED_NAME "qemu"
#define QEMU_SHARED_VERSION 1
/* What the plugin prints when it is only asked whether it can work. */
#define QEMU_PROBE_PASSED "pitrace: the plugin fits"

#define QEMU_MAX_PROCESSES 1024
#define QEMU_MAX_THREADS 1024
#define QEMU_MAX_ENTRIES 64
#define QEMU_SEGMENTS 8
#define QEMU_SEGMENT_BYTES (128 << 10)
#define QEMU_RING_BYTES (QEMU_SEGMENTS * QEMU_SEGMENT_BYTES)
#define QEMU_ARENA_UNITS (1 << 24)
#define QEMU_NAME_BYTES 16
/* In place of a data address that could not be observed. */
#define QEMU_NO_ADDRESS UINT64_MAX

enum qemu_slot_state {
	QEMU_SLOT_FREE,
	QEMU_SLOT_CLAIMED, /* Being filled in, or waiting for a fork's child. */
	QEMU_SLOT_LIVE,
	QEMU_SLOT_ENDED,
};

/* Any other epoch numbers a stretch in which a process is traced. */
#define QEMU_EPOCH_OFF 0
#define QEMU_EPOCH_FINISHED UINT32_MAX

enum qemu_ending {
	QEMU_ENDING_NONE,
	QEMU_ENDING_EXIT,
	QEMU_ENDING_EXEC,
};

struct qemu_process {
	_Alignas(64) uint32_t state; /* enum qemu_slot_state */
	int32_t pid;
	uint32_t epoch;
	uint32_t ending; /* enum qemu_ending */
	uint32_t exit_status;
	/* A region in which to find the entries of --function; the collector then clears it. */
	uint32_t searched_region;
	uint32_t entry_count;
	uint64_t entries[QEMU_MAX_ENTRIES];
	char exec_path[256];
};

/* Its ring is a cycle of segments, each with records and markers up to a QEMU_MARKER_NEXT. */
struct qemu_thread {
	_Alignas(64) uint32_t state; /* enum qemu_slot_state */
	uint32_t process;
	int32_t tid;
	uint32_t consumed_segments;
	/* These three are addresses in the emulator. */
	uint64_t ring;
	_Alignas(64) uint64_t head; /* All before it is final. */
	uint64_t cursor; /* The end of the record of the block that is running. */
};

/*
 * A record is as in libnrm/writer.h, but its id is that of a struct qemu_block. A token whose id is
 * 0 is one of these instead.
 */
enum qemu_marker_kind {
	QEMU_MARKER_NEXT = 1,
	QEMU_MARKER_START, /* The epoch. Text: the names of the process and of the thread. */
	QEMU_MARKER_EVENT, /* The numbers and the text of an event of `event_kind`. */
	QEMU_MARKER_PARTIAL, /* A block and how many instructions completed. Text: its values. */
};

#define QEMU_MARKER_NUMBERS 4

struct qemu_marker {
	uint32_t kind; /* enum qemu_marker_kind */
	uint16_t event_kind;
	uint16_t text_bytes; /* They follow, at most PATH_MAX. */
	uint64_t time;
	uint64_t numbers[QEMU_MARKER_NUMBERS];
};

/* The arena holds blocks and regions, which never change. An id is an index into it. */
struct qemu_unit {
	uint64_t words[2];
};

struct qemu_region {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t device;
	uint64_t inode;
	uint32_t protection;
	char path[];
};

enum qemu_access {
	QEMU_ACCESS_NONE,
	QEMU_ACCESS_PLAIN, /* One value, from the emulator's report of the access. */
	QEMU_ACCESS_COMPUTED, /* One value, from the registers after the instruction. */
	QEMU_ACCESS_RANGE, /* The same with two: its start and its end. */
	QEMU_ACCESS_UNKNOWN,
};

struct qemu_insn {
	uint8_t bytes[8];
	uint32_t size;
	uint8_t length;
	uint8_t access; /* enum qemu_access */
	uint8_t flags; /* NRM_FACT_LOAD, NRM_FACT_STORE */
	uint8_t unused;
};

struct qemu_block {
	uint64_t address;
	uint32_t region;
	uint32_t insn_count;
	struct qemu_insn insns[];
};

enum qemu_trouble {
	QEMU_TROUBLE_THREADS = 1 << 0,
	QEMU_TROUBLE_PROCESSES = 1 << 1,
	QEMU_TROUBLE_ARENA = 1 << 2,
	QEMU_TROUBLE_REGISTERS = 1 << 3,
};

struct qemu_shared {
	uint32_t version;
	int32_t collector;
	uint32_t has_function;
	uint32_t doorbell;
	uint32_t troubles; /* enum qemu_trouble */
	uint32_t arena_used;
	struct qemu_process processes[QEMU_MAX_PROCESSES];
	struct qemu_thread threads[QEMU_MAX_THREADS];
	_Alignas(4096) uint8_t rings[QEMU_MAX_THREADS][QEMU_RING_BYTES];
	struct qemu_unit arena[QEMU_ARENA_UNITS];
	uint8_t margin[64 << 10]; /* Whatever an id points to can be read in whole. */
};

#define QEMU_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define QEMU_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

static inline unsigned int qemu_insn_values(const struct qemu_insn *insn)
{
	if (insn->access == QEMU_ACCESS_RANGE)
		return 2;
	return insn->access == QEMU_ACCESS_PLAIN || insn->access == QEMU_ACCESS_COMPUTED;
}

static inline bool qemu_claim(uint32_t *state)
{
	return QEMU_LOAD(*state) == QEMU_SLOT_FREE &&
	       __sync_bool_compare_and_swap(state, QEMU_SLOT_FREE, QEMU_SLOT_CLAIMED);
}

/* NULL when all are taken. */
static inline struct qemu_process *qemu_claim_process(struct qemu_shared *shared, uint32_t epoch)
{
	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		struct qemu_process *process = &shared->processes[i];

		if (qemu_claim(&process->state)) {
			process->ending = QEMU_ENDING_NONE;
			process->searched_region = 0;
			QEMU_STORE(process->epoch, epoch);
			return process;
		}
	}
	return NULL;
}

static inline void qemu_wake(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

/* Returns when *word differs from `value`, after half a second, or for no reason. */
static inline void qemu_wait(uint32_t *word, uint32_t value)
{
	const struct timespec limit = { .tv_nsec = 500000000 };

	syscall(SYS_futex, word, FUTEX_WAIT, value, &limit, NULL, 0);
}

static inline void qemu_ring_doorbell(struct qemu_shared *shared)
{
	__atomic_add_fetch(&shared->doorbell, 1, __ATOMIC_RELEASE);
	qemu_wake(&shared->doorbell);
}

#endif
