/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/call_classes.h"

#include <sys/syscall.h>

/* Linux has added these since the oldest headers that we build with. */
#define SYS_MAP_SHADOW_STACK 453
#define SYS_MSEAL 462
/* What a later call does is not known. */
#define LAST_KNOWN_CALL 469

static int class_by_number(int64_t number)
{
	switch (number) {
	/* They start or end a task, or give it other registers than their own. */
	case SYS_clone:
	case SYS_clone3:
	case SYS_execve:
	case SYS_execveat:
	case SYS_exit:
	case SYS_exit_group:
	case SYS_rt_sigreturn:
	case SYS_restart_syscall:
	/* They change what the process may do, and so what the tracer may do in it. */
	case SYS_prctl:
	case SYS_seccomp:
	case SYS_ptrace:
	case SYS_setrlimit:
	case SYS_mlockall:
	/* Rare changes of mappings. */
	case SYS_shmat:
	case SYS_shmdt:
	case SYS_remap_file_pages:
	case SYS_MAP_SHADOW_STACK:
	case SYS_MSEAL:
		return CALL_STOPS;
	case SYS_prlimit64:
		return CALL_SETS_LIMIT;
	case SYS_mmap:
		return CALL_MAPS;
	case SYS_munmap:
	case SYS_mremap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
	case SYS_madvise:
		return CALL_CHANGES_RANGE;
	case SYS_brk:
	case SYS_rseq:
		return CALL_FOLLOWED;
	case SYS_rt_sigaction:
		return CALL_SETS_ACTION;
	/* Through /proc/self/mem, these can write code. */
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_pwritev2:
		return CALL_WRITES_AT;
	case SYS_lseek:
		return CALL_SEEKS;
	/* The class says where the runtime finds the length that was asked for. */
	case SYS_write:
	case SYS_sendto:
		return CALL_SENDS;
	case SYS_sendfile:
		return CALL_SENDS_FILE;
	case SYS_writev:
		return CALL_SENDS_VECTOR;
	case SYS_sendmsg:
		return CALL_SENDS_MESSAGE;
	case SYS_recvfrom:
		return CALL_RECEIVES;
	case SYS_recvmsg:
		return CALL_RECEIVES_MESSAGE;
	default:
		return number < 0 || number > LAST_KNOWN_CALL || translator_call_stops(number)
			       ? CALL_STOPS
			       : CALL_PLAIN;
	}
}

static int class_of(int64_t number, unsigned int conditions)
{
	if (conditions & CALLS_BY_ADDRESS ||
	    (conditions & CALLS_CRAMPED && (number == SYS_mmap || number == SYS_mremap)))
		return CALL_STOPS;
	return class_by_number(number);
}

void call_classes_fill(struct header *header, unsigned int conditions)
{
	uint8_t *classes = (uint8_t *)header->classes;

	for (int number = 0; number < CALL_NUMBERS; number++)
		classes[number] = class_of(number, conditions);
}

bool call_needs_stop(const struct system_call *call, unsigned int conditions)
{
	int class = class_of(call->number, conditions);

	return class == CALL_STOPS || (class == CALL_SETS_LIMIT && call->args[2]);
}

bool call_is_followed(const struct system_call *call)
{
	int class = class_by_number(call->number);

	return (class >= CALL_FOLLOWED && class <= CALL_SEEKS) || class == CALL_MAPS ||
	       class == CALL_CHANGES_RANGE;
}
