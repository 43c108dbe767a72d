/* SPDX-License-Identifier: MIT */
/* What runtime_code.S tells the translator. It includes this file too. */
#ifndef SWTRACE_ENGINES_FAST_ARCH_X86_64_RUNTIME_H
#define SWTRACE_ENGINES_FAST_ARCH_X86_64_RUNTIME_H

/* Indexes of runtime_entries[]. At each, r10 and r11 are borrowed. */
#define RUNTIME_MISS 0 /* r10: the target. */
#define RUNTIME_LOOKUP 1 /* The same. */
#define RUNTIME_FOLLOW 2 /* The target is in its slot; rcx: the next fragment of a chain. */
#define RUNTIME_CHECKPOINT 3 /* r10: the target; rcx: its fragment's indirect entry. */
#define RUNTIME_CALL 4 /* r10: the system call instruction; rcx: its token, or 0. */
#define RUNTIME_FUNCTION 5 /* r10: the entry of --function; rcx is borrowed. */
#define RUNTIME_RETURNED 6 /* The target is in its slot; rcx is borrowed. */

/* What is in the slots, rather than in registers, from an instruction of the runtime on. */
#define KEPT_TARGET 0x01
#define KEPT_RCX 0x02
#define KEPT_SCRATCH 0x04 /* rax, rdx, rsi and rdi */
#define KEPT_FLAGS 0x08
#define KEPT_PROGRESS 0x10
#define KEPT_ALL 0x1f
/* Further facts. */
#define STATE_RETURNED 0x20 /* As STATUS_RETURNED_BIT, before that is set. */
#define STATE_CALL_DUE 0x40
#define STATE_AT_CALL 0x80 /* rax is live, since a restart may have changed it. */
#define STATE_CALLED 0x100 /* rax and r11 are the call's results. */

#ifndef __ASSEMBLER__

#include <stdint.h>

struct runtime_state {
	uint16_t offset;
	uint16_t state;
};

extern const uint8_t runtime_code[], runtime_code_end[];
extern const uint16_t runtime_entries[];
extern const struct runtime_state runtime_states[], runtime_states_end[];

#endif
#endif
