/* SPDX-License-Identifier: MIT */
/* See stub.h. As after any system call, r0, r4 to r12, ctr and cr0 are not kept. */
#include "swtrace/tracer/stub_layout.h"

#define CR0_ERROR 3

	.macro	load_other_arguments offset, base
	ld	%r4, \offset + 8(\base)
	ld	%r5, \offset + 16(\base)
	ld	%r6, \offset + 24(\base)
	ld	%r7, \offset + 32(\base)
	ld	%r8, \offset + 40(\base)
	.endm

	.section .rodata
	.globl	stub_code, stub_code_end
	.hidden	stub_code, stub_code_end
	.balign	8
stub_code:
.Lstep:
	sc
	bns	1f
	neg	%r3, %r3
1:	ld	%r11, STEP_FRAME(%r1)
	ld	%r10, FRAME_DONE(%r11)
	cmpdi	%r3, 0
	blt	.Lend
	bgt	2f
	ld	%r3, STEP_IF_ZERO(%r1)
	b	.Lend
2:	ld	%r9, STEP_WEIGHT(%r1)
	mulld	%r9, %r9, %r3
	add	%r10, %r10, %r9
	std	%r10, FRAME_DONE(%r11)
	ld	%r9, STEP_EXPECTED(%r1)
	cmpd	%r3, %r9
	bne	.Lend
	lhz	%r9, STEP_EVENTS_SEEN(%r1)
	ld	%r12, STEP_FATAL_EVENTS(%r1)
	andc.	%r12, %r12, %r9
	beq	.Lend
	addi	%r1, %r1, STEP_SIZE
	ld	%r0, STEP_NUMBER(%r1)
	ld	%r3, STEP_ARGUMENTS(%r1)
	load_other_arguments STEP_ARGUMENTS, %r1
	b	.Lstep
.Lend:
	cmpdi	%r10, 0
	beq	3f
	mr	%r3, %r10
	/* A program that used sc expects an errno and a flag; one that used scv, a negated errno. */
3:	ld	%r9, FRAME_KEPT(%r11)
	and.	%r9, %r9, %r3
	crclr	CR0_ERROR
	bge	4f
	neg	%r3, %r3
	crset	CR0_ERROR
4:	load_other_arguments FRAME_ARGUMENTS, %r11
	ld	%r12, FRAME_PC(%r11)
	mtctr	%r12
	ld	%r1, FRAME_SP(%r11)
	bctr
	.balign	8
stub_code_end:

	.section .note.GNU-stack, "", @progbits
