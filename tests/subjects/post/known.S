/* SPDX-License-Identifier: MIT */
/* A program small enough to count by hand, with each kind of branch. */
	.macro function name
	.globl \name
	.type \name, @function
\name:
	.endm

	.text
	function _start
	mov $ROUNDS, %r12d
	lea table(%rip), %rbx
1:	call direct
	lea indirect(%rip), %rax
	call *%rax
	add $64, %rbx
	dec %r12d
	jnz 1b
	lea table(%rip), %rsi
	lea 8192(%rsi), %rdi
	mov $5000, %ecx
	rep movsb
	mov $60, %eax
	xor %edi, %edi
	syscall
	.size _start, . - _start

	function direct
	mov (%rbx), %rdx
	jmp 1f
	ud2
1:	ret
	.size direct, . - direct

	function indirect
	incq 8(%rbx)
	jmp *target(%rip)
	ud2
landing:
	ret
	.size indirect, . - indirect

	.data
	.balign 4096
target:	.quad landing

	.bss
	.balign 4096
table:	.skip 16384 + 64 * ROUNDS

	.section .note.GNU-stack, "", @progbits
