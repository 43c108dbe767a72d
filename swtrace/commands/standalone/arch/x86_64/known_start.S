/* SPDX-License-Identifier: MIT */
#include <asm/unistd.h>

	.globl _start, system_call, return_from_signal, try_hard_instructions
	.lcomm stack, 65536
	.text
_start:
	mov $stack + 65536, %esp
	and $-16, %rsp
	call known_main

system_call:
	mov %rcx, %r10
	mov 8(%rsp), %rax
	syscall
	ret

return_from_signal:
	mov $__NR_rt_sigreturn, %eax
	syscall

/* Long string instructions that cross fresh pages, and a look at the trap flag. */
try_hard_instructions:
	mov %rdi, %r8
	mov %rsi, %rdx
	mov %rdx, %rcx
	mov $7, %eax
	rep stosb
	mov %r8, %rsi
	mov %rdx, %rcx
	rep movsb
	mov %r8, %rdi
	lea 100(%rdx, %rdx), %rcx
	repe scasb
	pushf
	pop %rax
	and $0x100, %eax
	xor $99, %rcx
	or %rcx, %rax
	setz %al
	ret

	.section .note.GNU-stack, "", @progbits
