/* SPDX-License-Identifier: MIT */
/*
 * See stub.h. No instruction changes a flag. The jump back takes a register, and x17 is one that
 * any call of a function may lose; a tracer that is still there restores it.
 */
#include "swtrace/tracer/stub_layout.h"

#define NUMBER_SHIFT 52

	.section .rodata
	.globl	stub_code, stub_code_end
	.hidden	stub_code, stub_code_end
	.balign	8
stub_code:
.Lstep:
	svc	#0
	ldr	x8, [sp, STEP_FRAME]
	ldr	x1, [x8, FRAME_DONE]
	tbnz	x0, 63, .Lend
	cbnz	x0, 1f
	ldr	x0, [sp, STEP_IF_ZERO]
	b	.Lend
1:	ldp	x2, x3, [sp, STEP_EXPECTED]	/* and the weight */
	madd	x1, x0, x3, x1
	str	x1, [x8, FRAME_DONE]
	sub	x2, x2, x0
	cbnz	x2, .Lend
	ldrh	w2, [sp, STEP_EVENTS_SEEN]
	ldr	x3, [sp, STEP_FATAL_EVENTS]
	bic	x3, x3, x2
	cbz	x3, .Lend
	add	sp, sp, STEP_SIZE
	ldr	x8, [sp, STEP_NUMBER]
	ldp	x0, x1, [sp, STEP_ARGUMENTS]
	ldp	x2, x3, [sp, STEP_ARGUMENTS + 16]
	ldp	x4, x5, [sp, STEP_ARGUMENTS + 32]
	b	.Lstep
.Lend:
	cbz	x1, 2f
	mov	x0, x1
2:	ldp	x1, x2, [x8, FRAME_ARGUMENTS + 8]
	ldp	x3, x4, [x8, FRAME_ARGUMENTS + 24]
	ldr	x5, [x8, FRAME_ARGUMENTS + 40]
	ldr	x17, [x8, FRAME_KEPT]
	ldr	x8, [x8, FRAME_SP]
	mov	sp, x8
	/* A signal may overwrite the frame from here on, so x17 has both the pc and the number. */
	lsr	x8, x17, NUMBER_SHIFT
	and	x17, x17, (1 << NUMBER_SHIFT) - 1
	ret	x17
	.balign	8
stub_code_end:

	.section .note.GNU-stack, "", @progbits
