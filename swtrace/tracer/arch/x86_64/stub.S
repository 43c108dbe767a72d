/* SPDX-License-Identifier: MIT */
/* See stub.h. As after any system call, rcx and r11 are not kept. */
#include "swtrace/tracer/stub_layout.h"

	.macro	load_arguments offset, base
	mov	\offset(\base), %rdi
	mov	\offset + 8(\base), %rsi
	mov	\offset + 16(\base), %rdx
	mov	\offset + 24(\base), %r10
	mov	\offset + 32(\base), %r8
	mov	\offset + 40(\base), %r9
	.endm

	.section .rodata
	.globl	stub_code, stub_code_end
	.hidden	stub_code, stub_code_end
	.balign	8
stub_code:
.Lstep:
	syscall
	mov	STEP_FRAME(%rsp), %r11
	test	%rax, %rax
	cmovz	STEP_IF_ZERO(%rsp), %rax
	jle	.Lend
	mov	STEP_WEIGHT(%rsp), %rdx
	imul	%rax, %rdx
	add	%rdx, FRAME_DONE(%r11)
	cmp	STEP_EXPECTED(%rsp), %rax
	jne	.Lend
	movzwl	STEP_EVENTS_SEEN(%rsp), %edx
	not	%edx
	test	%edx, STEP_FATAL_EVENTS(%rsp)
	jz	.Lend
	add	$STEP_SIZE, %rsp
	mov	STEP_NUMBER(%rsp), %rax
	load_arguments STEP_ARGUMENTS, %rsp
	jmp	.Lstep
.Lend:
	cmpq	$0, FRAME_DONE(%r11)
	cmovnz	FRAME_DONE(%r11), %rax
	load_arguments FRAME_ARGUMENTS, %r11
	mov	FRAME_PC(%r11), %rcx
	add	$8, %rsp		/* Room to push, within the stack that is known to exist. */
	pushq	FRAME_KEPT(%r11)
	popfq
	mov	FRAME_SP(%r11), %rsp
	jmp	*%rcx
	.balign	8
stub_code_end:

	.section .note.GNU-stack, "", @progbits
