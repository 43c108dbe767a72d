/* SPDX-License-Identifier: MIT */
/*
 * The code at the start of every cache. It stamps the time, makes the program's system calls, and
 * asks the tracer for what it cannot do itself. If the collector has died, it sends the thread back
 * to the program's own code.
 *
 * A thread may be stopped at any instruction. So each path first copies the program's registers to
 * the slots, and then changes the thread's status with single stores. A STATE line says where the
 * tracer finds the program's registers from there on. Only the way back uses the stack.
 */
#include <asm/errno.h>
#include <asm/prctl.h>
#include <asm/unistd.h>

#include "swtrace/engines/fast/arch/x86_64/runtime.h"
#include "swtrace/engines/fast/layout.h"

/* The kernel's headers have these only for C. */
#define FUTEX_WAIT 0
#define FUTEX_WAKE 1
#define FUTEX_TID_MASK 0x3fffffff
#define SIGTRAP 5
#define SIG_UNBLOCK 1
#define MSG_WAITALL 0x100
#define MESSAGE_VECTOR 16 /* In struct msghdr; its length follows. */

#define RED_ZONE 128
#define OUTSIDE_INTERVAL 0x10000
#define MUTE_ROUNDS 1000
#define RING_AGAIN_NS 50000000

#define SLOT_WORDS(name, count) .set .Lslot_##name, .Lat; .set .Lat, .Lat + 8 * (count);
#define SLOT_WORD(name) SLOT_WORDS(name, 1)
#define HEADER_WORDS(name, count) .set .Lheader_##name, .Lat; .set .Lat, .Lat + 8 * (count);
#define HEADER_WORD(name) HEADER_WORDS(name, 1)
	.set .Lat, 0
	SLOT_FIELDS(SLOT_WORD, SLOT_WORDS)
	.set .Lat, -HEADER_BYTES
	HEADER_FIELDS(HEADER_WORD, HEADER_WORDS)

#define SLOT(name) %gs:.Lslot_##name
#define HEADER(name) .Lorigin + .Lheader_##name(%rip)
#define SAVED(number) %gs:.Lslot_saved + 8 * number
#define SAVED_RAX SAVED(0)
#define SAVED_RCX SAVED(1)
#define SAVED_RDX SAVED(2)
#define SAVED_RSI SAVED(6)
#define SAVED_RDI SAVED(7)
#define SAVED_R10 SAVED(10)
#define SAVED_R11 SAVED(11)
#define STATUS_BYTE %gs:.Lslot_status + 4
#define IN_STATUS_BYTE(bit) (1 << (bit - 32))

.macro EXPORT name
	.globl \name
	.hidden \name
\name:
.endm

.macro STATE state
	.subsection 1
	.short .Lstate\@ - .Lorigin, \state
	.subsection 0
.Lstate\@:
.endm

/* Follows the saving of the target and of rcx. */
.macro KEEP_ALL facts=0
	STATE (KEPT_TARGET|KEPT_RCX|\facts)
	mov %rax, SAVED_RAX
	mov %rdx, SAVED_RDX
	mov %rsi, SAVED_RSI
	mov %rdi, SAVED_RDI
	STATE (KEPT_TARGET|KEPT_RCX|KEPT_SCRATCH|\facts)
	lahf
	seto %al
	mov %rax, SLOT(flags)
	STATE (KEPT_TARGET|KEPT_RCX|KEPT_SCRATCH|KEPT_FLAGS|\facts)
	mov SLOT(status), %rdx
	bt $STATUS_OUTSIDE_BIT, %rdx
	jc 1f
	mov %r11, %rax
	sub SLOT(base), %rax
	mov %rax, SLOT(status)
1:	STATE (KEPT_ALL|\facts)
.endm

.macro RESTORE_SCRATCH
	mov SLOT(flags), %rax
	add $127, %al /* Overflows if seto stored a 1. */
	sahf
	mov SAVED_RAX, %rax
	mov SAVED_RDX, %rdx
	mov SAVED_RSI, %rsi
	mov SAVED_RDI, %rdi
.endm

/* Into rax; it overwrites rdx. */
.macro READ_CLOCK
	mov HEADER(has_clock), %rax
	test %eax, %eax
	jz 1f
	rdtsc
	shl $32, %rdx
	or %rdx, %rax
1:
.endm

/* Takes the status in r11 and the clock in rax. Leaves the marker's place in rcx. */
.macro BEGIN_MARKER marker
	mov %r11d, %ecx
	add SLOT(base), %rcx
	movl $\marker, %gs:(%rcx)
	mov %rax, %gs:4(%rcx)
	add $MARKER_BYTES(\marker), %r11
.endm

.macro ASK request
	mov $\request, %eax
	jmp .Lask
.endm

	.section .rodata
	.subsection 1
	.balign 2
	EXPORT runtime_states
	.subsection 0
	.balign 64
	EXPORT runtime_code
.Lorigin:
	KEEP_ALL
	ASK REQUEST_LOOKUP

.Lmiss:
	STATE 0
	mov %r10, SLOT(target)
	mov %rcx, SAVED_RCX
	KEEP_ALL
	ASK REQUEST_CODE

.Llookup:
	STATE 0
	mov %r10, SLOT(target)
	mov %rcx, SAVED_RCX
.Llookup_kept:
	STATE (KEPT_TARGET|KEPT_RCX)
	movzwl %r10w, %ecx
	mov SLOT(table), %r10
	mov (%r10,%rcx,4), %ecx
.Lfollow:
	lea .Lorigin(%rip), %r10
	lea (%r10,%rcx), %rcx
	jmp *%rcx

/* The progress has reached its limit. */
.Lcheckpoint:
	STATE KEPT_RCX
	mov %r10, SLOT(target)
	mov %rcx, SLOT(resume)
	KEEP_ALL
	mov SLOT(status), %r11
	bt $STATUS_OUTSIDE_BIT, %r11
	jc .Lgo_on
	cmpq $0, SLOT(records)
	je .Lgo_on
	READ_CLOCK
	BEGIN_MARKER MARKER_TIME
	mov %r11, SLOT(status)

/* Sets the next limit, and goes on at `resume`. */
.Lgo_on:
	testl $FUTEX_TID_MASK, HEADER(owner)
	jz .Lorphaned
	cmpq $0, SLOT(held)
	jne .Lholding
.Lset_limit:
	mov SLOT(status), %rsi
	mov SLOT(room), %rax
	mov %esi, %r11d
	cmp %rax, %r11
	jae .Lno_room
	bt $STATUS_OUTSIDE_BIT, %rsi
	jc .Loutside
	mov SLOT(interval), %rdx
	add %r11, %rdx
	cmp %rax, %rdx
	cmova %rax, %rdx
	add SLOT(base), %r11
	add SLOT(base), %rdx
	mov SLOT(inside_table), %rax
.Lresume:
	neg %rdx
	mov %rdx, SLOT(limit)
	mov %rax, SLOT(table)
	RESTORE_SCRATCH
	mov SLOT(target), %r10
	jmp *SLOT(resume)
.Loutside:
	/* Its count only brings it back here now and then. */
	xor %r11d, %r11d
	mov $OUTSIDE_INTERVAL, %edx
	lea .Lorigin + TABLE_OFFSET(FLAVOUR_OUTSIDE)(%rip), %rax
	jmp .Lresume
.Lno_room:
	ASK REQUEST_ROOM

.Lholding:
	READ_CLOCK
	cmp SLOT(held_until), %rax
	jb .Lset_limit
.Lrelease_held:
	mov $__NR_rt_sigprocmask, %eax
	mov $SIG_UNBLOCK, %edi
	mov SLOT(self), %rsi
	add $.Lslot_held, %rsi
	xor %edx, %edx
	mov $8, %r10d
	syscall
	movq $0, SLOT(held)
.Llook_up_target:
	lea .Llookup_kept(%rip), %rax
	mov %rax, SLOT(resume)
	jmp .Lgo_on

/* Waits until the tracer has answered the request in rax. It may change any slot meanwhile. */
.Lask:
	movq $0, SLOT(sleeping)
	xchg %rax, SLOT(request)
	xor %ecx, %ecx
.Lspin:
	cmpq $0, SLOT(request)
	je .Lgo_on
	pause
	inc %rcx
	cmp SLOT(patience), %rcx
	jl .Lspin
.Lring:
	testl $FUTEX_TID_MASK, HEADER(owner)
	jz .Lorphaned
	mov $-MUTE_ROUNDS, %rcx
	cmpq $0, HEADER(mute)
	jne .Lspin
	mov $1, %eax
	xchg %rax, SLOT(sleeping)
	mov $1, %edx
	xchg %rdx, HEADER(bell)
	test %edx, %edx
	jnz 1f
	mov $__NR_futex, %eax
	lea HEADER(bell), %rdi
	mov $FUTEX_WAKE, %esi
	mov $1, %edx
	syscall
1:	mov SLOT(request), %rdx
	test %rdx, %rdx
	jz .Lgo_on
	mov $__NR_futex, %eax
	mov SLOT(self), %rdi
	add $.Lslot_request, %rdi
	mov $FUTEX_WAIT, %esi
	lea .Lring_again(%rip), %r10
	syscall
	cmpq $0, SLOT(request)
	jne .Lring
	jmp .Lgo_on

/* A system call of the program. */
.Lcall:
	STATE KEPT_RCX
	mov %r10, SLOT(target)
	mov %rcx, SLOT(call_token)
	KEEP_ALL
	add $2, %r10
	mov %r10, SLOT(call_end)
	mov SAVED_RAX, %rax
	cmp $CALL_NUMBERS, %rax
	jae .Lstop
	mov %rax, SLOT(call_number)
	lea HEADER(classes), %rcx
	movzbl (%rcx,%rax), %ecx
	mov %rcx, SLOT(call_class)
	/* The signal is let in only once the call has begun, or it would always come first. */
	cmpq $0, SLOT(held)
	jne .Lstop
	cmp $CALL_FIRST_TO_ASK_BEFORE, %ecx
	jae .Lbefore_call
.Lmake_call:
	READ_CLOCK
	mov %rax, SLOT(call_clock)
	mov SLOT(status), %r11
	mov %r11, SLOT(call_progress)
	bt $STATUS_OUTSIDE_BIT, %r11
	jc .Lcalling
	inc %r11
	mov SLOT(call_token), %edx
	test %edx, %edx
	jz .Lcalling
	add $3, %r11 /* A token takes four bytes, where a count takes one. */
	BEGIN_MARKER MARKER_CALL
	mov %edx, %gs:-4(%rcx)
	mov SAVED_RAX, %rax
	mov %rax, %gs:12(%rcx)
	mov %rdi, %gs:20(%rcx)
	mov %rsi, %gs:28(%rcx)
	mov SAVED_RDX, %rax
	mov %rax, %gs:36(%rcx)
	mov SAVED_R10, %rax
	mov %rax, %gs:44(%rcx)
	mov %r8, %gs:52(%rcx)
	mov %r9, %gs:60(%rcx)
.Lcalling:
	bts $STATUS_CALLING_BIT, %r11
	mov %r11, SLOT(status)
	STATE (KEPT_ALL|STATE_CALL_DUE)
	RESTORE_SCRATCH
	mov SAVED_R10, %r10
	STATE (KEPT_ALL|STATE_CALL_DUE|STATE_AT_CALL)
	syscall
	STATE (KEPT_ALL|STATE_CALLED)
	mov %rax, SAVED_RAX
	mov %r11, SAVED_R11
	mov SLOT(call_end), %rcx
	mov %rcx, SAVED_RCX
	mov %rcx, SLOT(target)
	STATE KEPT_ALL
	mov %r8, SAVED(8)
	mov %r9, SAVED(9)
	/* No handler has run, so only tracing can have interrupted it. */
	cmp $-EINTR, %rax
	je .Lstop
	mov SLOT(call_class), %ecx
	test %ecx, %ecx
	jnz .Lafter_call
.Lfinish_call:
	mov SLOT(status), %r11
	cmpq $0, SLOT(call_token)
	je .Lcall_over
	READ_CLOCK
	BEGIN_MARKER MARKER_RESULT
	mov SLOT(call_number), %rax
	mov %rax, %gs:12(%rcx)
	mov SAVED_RAX, %rax
	mov %rax, %gs:20(%rcx)
.Lcall_over:
	btr $STATUS_CALLING_BIT, %r11
	/* A fence too: a tracer that still reads the bit knows that its own stores will be seen. */
	xchg %r11, SLOT(status)
	jmp .Llook_up_target

/* rcx holds the class; rdi and rsi are still the program's. */
.Lbefore_call:
	cmp $CALL_STOPS, %ecx
	je .Lstop
	cmp $CALL_SETS_LIMIT, %ecx
	jne 1f
	cmpq $0, SAVED_RDX
	je .Lmake_call
.Lstop:
	ASK REQUEST_STOP
1:	cmp $CALL_MAPS, %ecx
	jne 1f
	test %rdi, %rdi
	jz .Lmake_call
1:	mov %r8, SAVED(8)
	mov %r9, SAVED(9)
	btrq $0, SLOT(call_cleared)
	jc .Lmake_call
	ASK REQUEST_BEFORE_CALL

/* rax holds the result, and all arguments are in their registers. */
.Lafter_call:
	cmp $CALL_SETS_LIMIT, %ecx
	je .Lfinish_call
	cmp $CALL_MAPS, %ecx
	jae .Lfollow_call
	cmp $CALL_SENDS, %ecx
	jae .Lafter_transfer
	cmp $CALL_FOLLOWED, %ecx
	je .Lfollow_call
	test %rax, %rax
	js .Lfinish_call
	cmp $CALL_SETS_ACTION, %ecx
	jne 1f
	cmp $SIGTRAP, %edi
	jne .Lfinish_call
.Lfollow_call:
	ASK REQUEST_AFTER_CALL
1:	cmp $CALL_WRITES_AT, %ecx
	cmove %r10, %rax
	mov %rax, %rdx
	shr $HIGH_OFFSET_BITS, %rdx
	jnz .Lfollow_call
	sub HEADER(low_code_start), %rax
	cmp HEADER(low_code_size), %rax
	jb .Lfollow_call
	jmp .Lfinish_call

/* An ignored signal cuts a transfer short with no stop, if another thread then takes it. */
.Lafter_transfer:
	test %rax, %rax
	jle .Lfinish_call
	cmpq $0, HEADER(threaded)
	je .Lfinish_call
	cmp $CALL_SENDS_FILE, %ecx
	cmove %r10, %rdx
	jbe .Lcompare_length
	cmp $CALL_SENDS_VECTOR, %ecx
	je .Lsum_vector
	cmp $CALL_RECEIVES, %ecx
	jb .Lsum_message
	ja 1f
	test $MSG_WAITALL, %r10d
	jz .Lfinish_call
.Lcompare_length:
	cmp %rdx, %rax
	jb .Lstop
	jmp .Lfinish_call
1:	test $MSG_WAITALL, %edx
	jz .Lfinish_call
.Lsum_message:
	mov MESSAGE_VECTOR + 8(%rsi), %rdx
	mov MESSAGE_VECTOR(%rsi), %rsi
.Lsum_vector:
	sub $1, %edx
	jc .Lfinish_call
	sub 8(%rsi), %rax
	jc .Lstop
	add $16, %rsi
	jmp .Lsum_vector

/* A call of --function begins. From the same stack as the last, it needs no tracer. */
.Lfunction:
	STATE KEPT_RCX
	mov %r10, SLOT(target)
	KEEP_ALL
	mov $REQUEST_FUNCTION, %eax
	cmp SLOT(known_stack), %rsp
	jne .Lask_with_frame
	xor %ecx, %ecx
2:	mov %gs:.Lslot_known_places(,%rcx,8), %rdx
	mov (%rdx), %rdx
	cmp %gs:.Lslot_known_returns(,%rcx,8), %rdx
	jne .Lask_with_frame
	inc %rcx
	cmp SLOT(known_frames), %rcx
	jb 2b
	mov %rsp, %rsi
.Lchange_scope:
	mov SLOT(status), %r11
	cmpq $0, SLOT(records)
	je 2f
	READ_CLOCK
	BEGIN_MARKER MARKER_FUNCTION
	mov %rsi, %gs:12(%rcx)
2:	btc $STATUS_OUTSIDE_BIT, %r11
	btr $STATUS_RETURNED_BIT, %r11
	mov %r11, SLOT(status)
	jmp .Llook_up_target

/* An indirect branch has left the stack pointer above the frame of that call. */
.Lreturned:
	KEEP_ALL STATE_RETURNED
	cmp SLOT(stack_end), %rsp
	ja .Llook_up_target
	btsq $STATUS_RETURNED_BIT, SLOT(status)
	STATE KEPT_ALL
	/* Its own return leaves the stack pointer just one word above the frame. */
	mov SLOT(frame), %rsi
	lea -7(%rsp,%rsi), %rsi
	mov SLOT(target), %rax
	xor SLOT(frame_return), %rax
	or %rsi, %rax
	jz .Lchange_scope
	mov $REQUEST_RETURNED, %eax
.Lask_with_frame:
	mov %rbx, SAVED(3)
	mov %rsp, SAVED(4)
	mov %rbp, SAVED(5)
	mov %r12, SAVED(12)
	mov %r13, SAVED(13)
	mov %r14, SAVED(14)
	mov %r15, SAVED(15)
	jmp .Lask

/* The collector has died. No tracer looks at the states from here on. */
.Lorphaned:
	cmpq $0, SLOT(held)
	jne .Lrelease_held
	lea -RED_ZONE(%rsp), %rsp
	RESTORE_SCRATCH
	pushq SLOT(target)
	pushq SAVED_RCX
	pushq SAVED_R10
	pushq SAVED_R11
	push %rax
	push %rdi
	push %rsi
	mov SLOT(segment), %rsi
	mov HEADER(sets_segment), %rcx
	jrcxz 1f
	wrgsbase %rsi
	jmp 2f
1:	mov $__NR_arch_prctl, %eax
	mov $ARCH_SET_GS, %edi
	syscall
2:	pop %rsi
	pop %rdi
	pop %rax
	pop %r11
	pop %r10
	pop %rcx
	ret $RED_ZONE

	.balign 8
.Lring_again:
	.quad 0, RING_AGAIN_NS
	EXPORT runtime_code_end

	EXPORT runtime_entries
	.short .Lmiss - .Lorigin, .Llookup - .Lorigin, .Lfollow - .Lorigin
	.short .Lcheckpoint - .Lorigin, .Lcall - .Lorigin, .Lfunction - .Lorigin
	.short .Lreturned - .Lorigin

	.subsection 1
	EXPORT runtime_states_end

	.section .note.GNU-stack, "", @progbits
