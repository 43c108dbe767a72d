/* SPDX-License-Identifier: MIT */
/*
 * The memory that the fast engine shares with a traced process. The runtime, which is written in
 * assembly, includes this file too.
 *
 *   slots and buffers | chains | lookup tables | header | runtime | chunks of translated code
 *   '---------- the process's own, writable ------------' '-- read-only, shared with its forks --'
 *
 * Offsets count from the runtime's first byte, the origin. A lookup that finds nothing gives 0,
 * and so leads to the runtime.
 */
#ifndef SWTRACE_ENGINES_FAST_LAYOUT_H
#define SWTRACE_ENGINES_FAST_LAYOUT_H

/* What translated code does besides running the program. Each flavour has its own fragments. */
#define FLAVOUR_RECORD 0
#define FLAVOUR_COUNT 1 /* Counts instructions, for --skip. */
#define FLAVOUR_OUTSIDE 2 /* Waits for a call of --function. */
#define FLAVOURS 3

#define CHUNK_BYTES 0x10000
#define LEAST_FRAGMENT_BYTES 64
#define MAX_FRAGMENT_BYTES (CHUNK_BYTES / 2)
#define MAX_FRAGMENT_INSNS 64
#define MAX_FRAGMENT_VALUES 192

#define HEADER_BYTES 4096
#define TABLE_SLOTS 0x10000
#define TABLE_BYTES (TABLE_SLOTS * 4)
#define TABLE_OFFSET(flavour) (-HEADER_BYTES - ((flavour) + 1) * TABLE_BYTES)
/* Each fragment has a word that leads to the next one with the same table slot. */
#define CHAIN_OFFSET(start) (TABLE_OFFSET(FLAVOURS - 1) - 4 - (start) / LEAST_FRAGMENT_BYTES * 4)

/*
 * A thread's progress is the bytes that it has recorded, or the instructions that it has counted.
 * A fragment tests it against a limit first. A jump ahead within an aligned window cannot close a
 * loop, so it may skip the test if it makes little progress for the distance that it covers.
 */
#define UNCHECKED_WINDOW 2048
#define UNCHECKED_BYTES_A_BYTE 24
#define UNCHECKED_INSNS_A_BYTE 2
/* How far the progress can therefore pass its limit, with the last record and some markers. */
#define MAX_OVERRUN_BYTES 0x10000
#define MAX_OVERRUN_INSNS (UNCHECKED_WINDOW * UNCHECKED_INSNS_A_BYTE + 2 * MAX_FRAGMENT_INSNS)
/* Records are taken to need this much for an instruction, when time stamps are spaced. */
#define TYPICAL_INSN_BYTES 3

/*
 * Markers stand between the records. The token of each is its number of values, and the first
 * value is the processor's clock, or 0 for no new time.
 */
#define MARKER_TIME 1
#define MARKER_FUNCTION 2 /* The stack pointer at a call of --function, or 0 at its end. */
#define MARKER_RESULT 3 /* A system call's number and result. */
#define MARKER_CALL 8 /* Its number and arguments. */
#define MARKER_BYTES(marker) (4 + 8 * (marker))

/* A thread's status is its progress and these bits, so that one store changes them together. */
#define STATUS_OUTSIDE_BIT 32
#define STATUS_CALLING_BIT 33 /* In a system call; it will look its next fragment up. */
#define STATUS_RETURNED_BIT 34 /* A branch may have ended the call of --function. */

/* What a thread asks of the tracer, and then waits for. */
#define REQUEST_CODE 1 /* A fragment for its target. */
#define REQUEST_LOOKUP 2 /* The same, and an entry in the lookup table. */
#define REQUEST_ROOM 3 /* It has made all the progress that it may. */
#define REQUEST_STOP 4
#define REQUEST_BEFORE_CALL 5
#define REQUEST_AFTER_CALL 6
#define REQUEST_FUNCTION 7 /* It calls --function from a stack that the slots do not describe. */
#define REQUEST_RETURNED 8

/* How the runtime treats a system call; see call_classes.c. */
#define CALL_NUMBERS 512
#define CALL_PLAIN 0
#define CALL_FOLLOWED 1
#define CALL_SETS_ACTION 2
#define CALL_WRITES_AT 3
#define CALL_SEEKS 4
#define CALL_SENDS 5
#define CALL_SENDS_FILE 6
#define CALL_SENDS_VECTOR 7
#define CALL_SENDS_MESSAGE 8
#define CALL_RECEIVES 9
#define CALL_RECEIVES_MESSAGE 10
#define CALL_FIRST_TO_ASK_BEFORE 11
#define CALL_MAPS 11
#define CALL_CHANGES_RANGE 12
#define CALL_SETS_LIMIT 13
#define CALL_STOPS 14

/* No file is this long, and code lies either above it or in the header's range. */
#define HIGH_OFFSET_BITS 40
#define MAX_KNOWN_FRAMES 128

/* A process starts with this many slots, and after them as many buffers. */
#define FIRST_BUFFERS 6
#define SLOTS_BYTES 4096
#define MOST_BUFFER_BYTES (2 << 20)

/* Both lists give names of 64-bit words, and how many each has. A futex is a word's low half. */
#define HEADER_FIELDS(WORD, WORDS)                                                             \
	WORD(owner) /* A futex that the kernel empties when the collector dies. */             \
	WORD(mute) /* The process may make no call of ours, so the tracer polls. */            \
	WORD(has_clock)                                                                        \
	WORD(ordered) /* Other threads share its memory, so atomic instructions get a time. */ \
	WORD(sets_segment) /* It can restore its segment register without a call. */           \
	WORD(low_code_start)                                                                   \
	WORD(low_code_size)                                                                    \
	WORD(threaded)                                                                         \
	WORDS(classes, CALL_NUMBERS / 8) /* A byte for each system call. */                    \
	WORD(bell) /* A futex that a thread sets to wake the tracer. */

#define SLOT_FIELDS(WORD, WORDS)                                                                \
	WORDS(saved, 16) /* The program's value of each register that is borrowed. */           \
	WORD(target) /* The program's address at which to go on. */                             \
	WORD(limit) /* Negated: what `base` plus the progress is tested against. */             \
	WORD(frame) /* Added to the stack pointer, it is small once --function has returned. */ \
	WORD(copy) /* Of what an instruction loads, under --values. */                          \
	WORD(thread_pointer)                                                                    \
	WORD(flags)                                                                             \
	WORD(resume) /* Where in the cache to go on. */                                         \
	WORD(table)                                                                             \
	WORD(status)                                                                            \
	WORD(base) /* From the slots to the buffer. */                                          \
	WORD(room) /* The progress at which to ask for more. */                                 \
	WORD(interval) /* The progress between two time stamps. */                              \
	WORD(records) /* It writes records and markers, and does not just count. */             \
	WORD(inside_table)                                                                      \
	WORD(held) /* Signals that the tracer has blocked, until the clock passes the next. */  \
	WORD(held_until)                                                                        \
	WORD(call_token)                                                                        \
	WORD(call_number)                                                                       \
	WORD(call_class)                                                                        \
	WORD(call_clock)                                                                        \
	WORD(call_end) /* The program's address after the call. */                              \
	WORD(call_progress) /* Before the call. */                                              \
	WORD(call_cleared) /* REQUEST_BEFORE_CALL has been answered. */                         \
	WORD(segment) /* The program's base of the segment that holds the slots. */             \
	WORD(self) /* The address of the slots in the process. */                               \
	WORD(request) /* A futex. The tracer empties it to answer. */                           \
	WORD(sleeping)                                                                          \
	WORD(patience) /* Rounds to wait for an answer before ringing the bell. */              \
	WORD(frame_return)                                                                      \
	WORD(stack_end) /* Above it lie other stacks than that of the call of --function. */    \
	/* The stack at the last call of --function: where its return addresses lay. */         \
	WORD(known_stack)                                                                       \
	WORD(known_frames)                                                                      \
	WORDS(known_places, MAX_KNOWN_FRAMES)                                                   \
	WORDS(known_returns, MAX_KNOWN_FRAMES)

#ifndef __ASSEMBLER__

#include <stdint.h>

#define DECLARE_WORD(name) uint64_t name;
#define DECLARE_WORDS(name, count) uint64_t name[count];

struct header {
	HEADER_FIELDS(DECLARE_WORD, DECLARE_WORDS)
};

/* One for each thread in the cache. The process can change them, and its records, at any time. */
struct slots {
	SLOT_FIELDS(DECLARE_WORD, DECLARE_WORDS)
};

_Static_assert(sizeof(struct slots) <= SLOTS_BYTES, "the slots fit");

#define STATUS(name) (1ULL << STATUS_##name##_BIT)
#define STATUS_PROGRESS(status) ((uint32_t)(status))

#endif
#endif
