/* SPDX-License-Identifier: MIT */
#include <asm/unistd.h>

	.globl _start, system_call, return_from_signal, try_hard_instructions
	.bss
	.balign 16
	.skip 65536
stack_end:
	.text
_start:
	adr x0, stack_end
	mov sp, x0
	bl known_main

system_call:
	mov x8, x6
	svc 0
	ret

return_from_signal:
	mov x8, __NR_rt_sigreturn
	svc 0

/* Pairs of registers, with the address written back. */
try_hard_instructions:
	stp x1, x1, [x0, 16]!
	ldp x2, x3, [x0], -16
	cmp x1, x3
	cset w0, eq
	ret

	.section .note.GNU-stack, "", @progbits
