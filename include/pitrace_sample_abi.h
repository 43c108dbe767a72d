/* SPDX-License-Identifier: MIT */
/*
 * What /dev/pitrace-sample and swtrace say to each other; docs/profiling.md describes it. An open
 * file holds one session, whose ring is mapped read-only. PITRACE_INFO and PITRACE_ATTACH work as
 * on /dev/pitrace, and a pid of 0 is the whole system. In a record's header, `task` is the CPU.
 */
#ifndef PITRACE_SAMPLE_ABI_H
#define PITRACE_SAMPLE_ABI_H

#include "pitrace_abi.h"

#define PITRACE_SAMPLE_DEVICE "/dev/pitrace-sample"

#define PITRACE_SAMPLE_MIN_PERIOD 10000
#define PITRACE_SAMPLE_MIN_USER_PERIOD 100000 /* For those who may not see the kernel. */
#define PITRACE_SAMPLE_MAX_PERIOD 1000000000
#define PITRACE_SAMPLE_MAX_STACK (1U << 20)
#define PITRACE_SAMPLE_KERNEL_FRAMES 128
#define PITRACE_SAMPLE_REGISTERS 34
#define PITRACE_SAMPLE_SESSIONS_PER_THREAD 4

enum pitrace_sample_session_flag {
	PITRACE_SAMPLE_WITH_KERNEL = 1 << 0,
	PITRACE_SAMPLE_WITH_SWITCHES = 1 << 1,
	PITRACE_SAMPLE_SESSION_FLAGS = (1 << 2) - 1,
};

struct pitrace_sample_create {
	__u32 abi_version;
	__u32 flags; /* enum pitrace_sample_session_flag */
	__u32 ring_bytes; /* At least twice stack_bytes. */
	__u32 stack_bytes;
	__u64 period; /* Nanoseconds. */
};

struct pitrace_sample_consume {
	__u64 position; /* In: the records before it have been read. */
	__u64 head; /* Out: where the next record will go. */
	__u64 lost_samples; /* Out: totals of the session. */
	__u64 lost_events;
};

#define PITRACE_SAMPLE_CREATE _IOW(PITRACE_IOCTL_TYPE, 0x60, struct pitrace_sample_create)
#define PITRACE_SAMPLE_CONSUME _IOWR(PITRACE_IOCTL_TYPE, 0x61, struct pitrace_sample_consume)
/* Lets go of every target. No record is written after it returns. */
#define PITRACE_SAMPLE_STOP _IO(PITRACE_IOCTL_TYPE, 0x62)

/* The comments give a record's number, then what follows it. */
enum pitrace_sample_kind {
	/* Offset from the stack pointer; the bytes. Of the CPU's next sample, if it has this time.
	 */
	PITRACE_SAMPLE_STACK = PITRACE_PADDING + 1,
	PITRACE_SAMPLE_TICK, /* weight; struct pitrace_sample_state */
	PITRACE_SAMPLE_SWITCH_OUT, /* 0; struct pitrace_sample_state */
	PITRACE_SAMPLE_SWITCH_IN,
	PITRACE_SAMPLE_MAP, /* 0; struct pitrace_sample_map */
	PITRACE_SAMPLE_FORK, /* The parent's pid, and above bit 32 its tid. */
	PITRACE_SAMPLE_EXEC, /* 0; the name */
	PITRACE_SAMPLE_NAME, /* 0; the name */
	PITRACE_SAMPLE_EXIT, /* Also when it execs a program that the session may not see. */
};

enum pitrace_sample_flag {
	PITRACE_SAMPLE_HAS_USER = 1 << 0,
	PITRACE_SAMPLE_COMPAT = 1 << 1,
	PITRACE_SAMPLE_STACK_FILLED = 1 << 2, /* The stack may go on past the copy. */
	PITRACE_SAMPLE_PREEMPTED = 1 << 3,
};

struct pitrace_sample_record {
	union pitrace_header header;
	__u64 time; /* CLOCK_MONOTONIC */
	__s32 pid;
	__s32 tid;
	__u64 number;
	__u8 data[];
};

struct pitrace_sample_state {
	__u64 registers[PITRACE_SAMPLE_REGISTERS]; /* The user's, in perf_event_open(2)'s order. */
	__u64 kernel[]; /* The innermost first, to the record's end. */
};

struct pitrace_sample_map {
	__u64 start;
	__u64 end;
	__u64 offset;
	__u64 inode;
	__u32 major;
	__u32 minor;
	__u32 protection;
	__u32 shared;
	char path[];
};

#endif
