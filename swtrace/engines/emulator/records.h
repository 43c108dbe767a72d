/* SPDX-License-Identifier: MIT */
/*
 * What a plugin in QEMU shares with the collector, under the qemu and the vm engine alike: rings of
 * records, and an arena with the code that they name. An emulated program may be able to write here
 * too, so the collector copies and checks whatever it reads.
 */
#ifndef SWTRACE_ENGINES_EMULATOR_RECORDS_H
#define SWTRACE_ENGINES_EMULATOR_RECORDS_H

#include <limits.h>
#include <linux/futex.h>
#include <nrm.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* In the collector's directory: a link to the memory. */
#define QEMU_SHARED_NAME "qemu"
#define QEMU_SHARED_VERSION 2
/* What a plugin prints when it is only asked whether it can work. */
#define QEMU_PROBE_PASSED "pitrace: the plugin fits"

#define QEMU_MAX_ENTRIES 64
#define QEMU_SEGMENTS 8
#define QEMU_SEGMENT_BYTES (128 << 10)
#define QEMU_RING_BYTES (QEMU_SEGMENTS * QEMU_SEGMENT_BYTES)
#define QEMU_ARENA_UNITS (1 << 24)
#define QEMU_NAME_BYTES 16
#define QEMU_PAGE_BYTES 4096
/* In place of a data address that could not be observed. */
#define QEMU_NO_ADDRESS UINT64_MAX

/* Any other epoch numbers a stretch in which tracing is on. */
#define QEMU_EPOCH_OFF 0
#define QEMU_EPOCH_FINISHED UINT32_MAX

/* A ring is a cycle of segments, each with records and markers up to a QEMU_MARKER_NEXT. */
struct qemu_ring_ends {
	/* These three are addresses in the emulator. */
	_Alignas(64) uint64_t head; /* All before it is final. */
	uint64_t cursor; /* The end of the record of the block that is running. */
	uint64_t start;
	_Alignas(64) uint32_t consumed_segments;
};

/*
 * A record is as in libnrm/writer.h, but its id is that of a struct qemu_block. A token whose id is
 * 0 is one of these instead.
 */
enum qemu_marker_kind {
	QEMU_MARKER_NEXT = 1,
	QEMU_MARKER_START, /* The epoch. Text: the names of the process and of the thread. */
	/* The numbers and the text of an event of `event_kind`. A mapping is a region's id. */
	QEMU_MARKER_EVENT,
	QEMU_MARKER_PARTIAL, /* A block and how many instructions completed. Text: its values. */
	QEMU_MARKER_LISTED, /* A block of one instruction. Text: its struct nrm_access. */
	QEMU_MARKER_OWN, /* From here on each engine has its own. */
};

struct qemu_marker {
	uint32_t kind; /* enum qemu_marker_kind */
	uint16_t event_kind;
	uint16_t text_bytes; /* They follow, at most PATH_MAX. */
	uint64_t time; /* 0: as the one before. */
	uint64_t numbers[NRM_EVENT_NUMBERS];
};

/* Blocks and regions never change. An id is the index of a unit. */
struct qemu_arena {
	struct qemu_unit {
		uint64_t words[3];
	} units[QEMU_ARENA_UNITS];
	uint8_t margin[64 << 10]; /* Whatever an id points to can be read in whole. */
};

/* Where the blocks of the kernel and of its modules lie. No region has this id. */
#define QEMU_KERNEL_REGION 0

struct qemu_region {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t device;
	uint64_t inode;
	uint32_t protection;
	char path[];
};

/* A process asks the collector to open a region's file, and to find --function in it. */
struct qemu_search {
	uint32_t region; /* The collector clears it when it has answered. */
	uint32_t entry_count;
	uint64_t entries[QEMU_MAX_ENTRIES];
};

/* How the data addresses of an instruction are found. */
enum qemu_access {
	QEMU_ACCESS_NONE,
	QEMU_ACCESS_PLAIN, /* A value for each place, from the emulator's report of the access. */
	QEMU_ACCESS_COMPUTED, /* One value, from the registers after the instruction. */
	QEMU_ACCESS_RANGE, /* The same with two: its start and its end. */
	QEMU_ACCESS_UNKNOWN,
	/* Each of the rest makes a block by itself. */
	QEMU_ACCESS_REPEATED, /* x86's rep: a start and an end for each place. */
	/* These have no values; a QEMU_MARKER_LISTED stands for the record. */
	QEMU_ACCESS_PIECES, /* As reported, with adjacent ones joined. */
	QEMU_ACCESS_LANES, /* As reported. After a fault it goes on with the lanes that are left. */
	QEMU_ACCESS_AREA, /* xsave and its kin: all from the first byte to the last. */
	QEMU_ACCESS_SCALABLE, /* SVE, and Arm's copies and fills: from the registers. */
};

struct qemu_insn {
	uint8_t bytes[NRM_MAX_INSN_BYTES];
	uint8_t length;
	uint16_t size; /* Of an access, or of an element. */
	uint8_t access; /* enum qemu_access */
	/* NRM_FACT_LOAD and NRM_FACT_STORE for each place that it touches; only x86 has two. */
	uint8_t places[2];
	uint8_t flow; /* enum nrm_flow */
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

/* The start of each engine's shared memory. */
struct qemu_common {
	uint32_t version;
	int32_t collector;
	uint32_t has_function;
	uint32_t doorbell;
	uint32_t troubles; /* enum qemu_trouble */
	uint32_t arena_used;
	_Alignas(QEMU_PAGE_BYTES) struct qemu_arena arena;
};

#define QEMU_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define QEMU_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

static inline unsigned int qemu_insn_places(const struct qemu_insn *insn)
{
	return insn->places[1] ? 2 : 1;
}

static inline unsigned int qemu_insn_values(const struct qemu_insn *insn)
{
	if (insn->access == QEMU_ACCESS_RANGE || insn->access == QEMU_ACCESS_REPEATED)
		return 2 * qemu_insn_places(insn);
	if (insn->access == QEMU_ACCESS_PLAIN || insn->access == QEMU_ACCESS_COMPUTED)
		return qemu_insn_places(insn);
	return 0;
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

static inline void qemu_ring_doorbell(struct qemu_common *common)
{
	__atomic_add_fetch(&common->doorbell, 1, __ATOMIC_RELEASE);
	qemu_wake(&common->doorbell);
}

#endif
