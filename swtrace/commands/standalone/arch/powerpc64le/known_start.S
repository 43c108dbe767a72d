/* SPDX-License-Identifier: MIT */
#include <asm/unistd.h>

	.abiversion 2
	.globl _start, system_call, return_from_signal, try_hard_instructions
	.bss
	.balign 16
	.skip 65536
stack_end:
	.skip 256 /* A callee writes into its caller's frame. */
	.text
_start:
	lis 2, .TOC.@ha
	addi 2, 2, .TOC.@l
	lis 1, stack_end@ha
	addi 1, 1, stack_end@l
	bl known_main
	nop

system_call:
	mr 0, 9
	sc
	blr

/* The kernel returns through its own code here. */
return_from_signal:
	trap

/* A store that writes its address back. */
try_hard_instructions:
	stdu 4, 16(3)
	ld 5, 0(3)
	xor 3, 4, 5
	cntlzd 3, 3
	srdi 3, 3, 6
	blr

	.section .note.GNU-stack, "", @progbits
