/* SPDX-License-Identifier: MIT */
/*
 * Fills the ring of one of the emulator's threads. A block's record is opened when the block
 * starts, gets a value with each access, and is final when the next block starts: only then is it
 * known that no fault cut it.
 */
#ifndef SWTRACE_ENGINES_EMULATOR_STANDALONE_RECORD_H
#define SWTRACE_ENGINES_EMULATOR_STANDALONE_RECORD_H

#include <string.h>

#include "libnrm/writer.h"
#include "swtrace/engines/emulator/standalone/blocks.h"

/* What a block with one of BLOCK_FORMS has done so far. */
struct progress {
	uint64_t rounds;
	uint64_t starts[2];
	unsigned int place;
	bool downward;
	int access_count; /* -1 when there are too many. */
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	union scalable_inputs scalable;
};

struct recorder {
	struct qemu_ring_ends *ends;
	uint64_t expected; /* The cursor once the open record is whole. */
	uint64_t fast_limit; /* Blocks take the fast path while the cursor is below this. */
	uintptr_t awaited; /* The ACCESS_SITE() of the next value. */
	const struct block *block; /* Of the open record, or NULL. */
	struct progress *progress;
	uint32_t segment;
	bool lacks_values;
};

extern THREAD_LOCAL struct recorder recorder;

/* An open record, out of the ring. */
struct parked_record {
	const struct block *block; /* NULL for none. */
	size_t size;
	bool lacks_values;
	struct progress progress;
	uint8_t bytes[NRM_RECORD_BYTES(NRM_MAX_BLOCK_VALUES)];
};

void record_take_ring(struct qemu_ring_ends *ends, void *bytes);
void record_leave_ring(void);

/* Each needs that no record is open, and returns false when the collector is gone. */
bool record_marker(struct qemu_marker marker, const void *text);
bool record_event(enum nrm_event_kind kind, const uint64_t numbers[NRM_EVENT_NUMBERS],
		  const char *text);
/* With `fast`, the blocks after it may take the fast path. */
bool record_open(const struct block *block, bool fast);

#define NUMBERS(...) ((const uint64_t[NRM_EVENT_NUMBERS]){ __VA_ARGS__ })

/* With neither, the thread went on to `next`, or to an interrupt that came there. */
enum record_ending {
	RECORD_FAULTED = 1 << 0, /* The instruction at `next` did not complete. */
	RECORD_SIGNALLED = 1 << 1, /* The registers are a handler's now. */
};

/* Returns the instruction at `next` if the block was cut there, or else NULL. */
const struct qemu_insn *record_close(uint64_t next, unsigned int ending);
/* Makes room for markers before the open record, or for another CPU's records. */
void record_park(struct parked_record *ret);
void record_unpark(const struct parked_record *parked);

/* Adds the instruction at fault to the numbers of an NRM_TRANSITION_SIGNAL. */
void record_name_fault(struct nrm_event *event, uint32_t region, const struct qemu_insn *insn);

static inline bool record_computes(const struct qemu_insn *insn)
{
	return insn->access == QEMU_ACCESS_COMPUTED || insn->access == QEMU_ACCESS_RANGE;
}

/* For such an instruction of the open block, once it has run. */
void record_compute(const struct qemu_insn *insn);
/* For an instruction that has two places, or makes a block by itself. */
void record_other_access(uint32_t info, uint64_t address, uintptr_t site);
void record_unawaited_access(uint64_t address, uintptr_t site);

static inline void record_append(uint64_t value)
{
	struct qemu_ring_ends *ends = recorder.ends;
	uint64_t at = ends->cursor;

	ends->cursor = at + sizeof(value);
	recorder.awaited += sizeof(value);
	memcpy((void *)at, &value, sizeof(value));
}

static inline void record_access(uint64_t address, uintptr_t site)
{
	if (__builtin_expect(site == recorder.awaited, 1))
		record_append(address);
	else if (recorder.block)
		record_unawaited_access(address, site);
}

static inline void record_begin(const struct block *block, uint64_t at)
{
	struct qemu_ring_ends *ends = recorder.ends;

	QEMU_STORE(ends->head, at);
	ends->cursor = at + sizeof(block->token);
	recorder.expected = at + block->record_bytes;
	recorder.awaited = ACCESS_SITE(block, sizeof(block->token));
	recorder.block = block;
	memcpy((void *)at, &block->token, sizeof(block->token));
}

/* Whether record_begin() at the cursor is all that a block without roles needs. */
static inline bool record_is_fast(void)
{
	return recorder.ends->cursor == recorder.expected &&
	       recorder.expected < recorder.fast_limit;
}

/* The emulator enters a rep instruction again for each round. */
static inline bool record_goes_on(const struct block *block)
{
	return block == recorder.block && (block->roles & BLOCK_REPEATS);
}

#endif
