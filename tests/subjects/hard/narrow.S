/* SPDX-License-Identifier: MIT */
/* A 32-bit program that exits with status 7. */
	.globl _start
_start:	mov $100, %ecx
1:	push %ecx
	pop %ecx
	dec %ecx
	jnz 1b
	mov $1, %eax
	mov $7, %ebx
	int $0x80
	.section .note.GNU-stack, "", @progbits
