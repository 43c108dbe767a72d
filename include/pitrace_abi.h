/* SPDX-License-Identifier: MIT */
/*
 * What /dev/pitrace and swtrace say to each other; docs/driver.md describes it. An open file holds
 * one session, whose ring is mapped read-only. Reserved fields must be zero.
 */
#ifndef PITRACE_ABI_H
#define PITRACE_ABI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PITRACE_DEVICE "/dev/pitrace"
#define PITRACE_ABI_VERSION 2

/* A ring's size is a power of two. */
#define PITRACE_MIN_RING_BYTES (256U << 10)
#define PITRACE_MAX_RING_BYTES (256U << 20)
/* For all the rings of a user who lacks CAP_IPC_LOCK. */
#define PITRACE_USER_RING_BYTES (64U << 20)
#define PITRACE_MAX_FUNCTION_ENTRIES 65536
#define PITRACE_SYMBOL_BYTES 128
#define PITRACE_NAME_BYTES 16
#define PITRACE_CODE_BYTES 16

/* Why the caller cannot trace kernel code. */
enum pitrace_obstacle {
	PITRACE_OBSTACLE_NONE,
	PITRACE_OBSTACLE_CAPABILITY,
	PITRACE_OBSTACLE_LOCKDOWN,
	PITRACE_OBSTACLE_PLATFORM,
	PITRACE_OBSTACLE_FRED,
};

struct pitrace_info {
	__u32 abi_version;
	__u32 kernel_obstacle; /* enum pitrace_obstacle */
	__u32 sessions;
	__u32 tasks;
};

enum pitrace_session_flag {
	PITRACE_KERNEL = 1 << 0,
	PITRACE_INTERRUPTS = 1 << 1, /* Needs PITRACE_KERNEL. */
	PITRACE_FUNCTION =
		1 << 2, /* Record only inside the calls that PITRACE_SET_FUNCTION names. */
	PITRACE_ALL_VECTORS = 1 << 3, /* A vector record with every user step. */
	PITRACE_SESSION_FLAGS = (1 << 4) - 1,
};

struct pitrace_create {
	__u32 abi_version;
	__u32 flags; /* enum pitrace_session_flag */
	__u32 ring_bytes;
	__u32 tick_divisor; /* Step one timer tick in this many; 0 means 50. */
	char kernel_function[PITRACE_SYMBOL_BYTES]; /* Empty, or needs PITRACE_KERNEL. */
};

#define PITRACE_AT_EXEC 1U /* Record nothing before the next exec. */

struct pitrace_target {
	__s32 pid; /* To detach: 0 for all. */
	__u32 flags;
};

struct pitrace_consume {
	__u64 position; /* In: the records before it have been read. Positions never wrap. */
	__u64 head; /* Out: where the next record will go. */
	__u64 lost_events; /* Out: records other than steps that found the ring full. */
	__u32 tasks; /* Out: threads still attached. */
	__u32 reserved;
};

struct pitrace_function {
	__u32 task;
	__u32 count;
	__u64 entries; /* The address of that many __u64 addresses, in ascending order. */
};

/* A stack pointer above `end` is on another stack, and does not mean that the call is over. */
struct pitrace_stack {
	__u32 task;
	__u32 reserved;
	__u64 pointer; /* Of the PITRACE_RESUME that began the call. */
	__u64 end;
};

#define PITRACE_IOCTL_TYPE 0xB9
#define PITRACE_INFO _IOR(PITRACE_IOCTL_TYPE, 0x40, struct pitrace_info)
#define PITRACE_CREATE _IOW(PITRACE_IOCTL_TYPE, 0x41, struct pitrace_create)
#define PITRACE_ATTACH _IOW(PITRACE_IOCTL_TYPE, 0x42, struct pitrace_target)
#define PITRACE_DETACH _IOW(PITRACE_IOCTL_TYPE, 0x43, struct pitrace_target)
#define PITRACE_CONSUME _IOWR(PITRACE_IOCTL_TYPE, 0x44, struct pitrace_consume)
/* Returns 1 when breakpoints ran out, so that the thread is stepped between calls too. */
#define PITRACE_SET_FUNCTION _IOW(PITRACE_IOCTL_TYPE, 0x45, struct pitrace_function)
#define PITRACE_SET_STACK _IOW(PITRACE_IOCTL_TYPE, 0x46, struct pitrace_stack)

/* The comments give an event's numbers, then what follows it. */
enum pitrace_kind {
	PITRACE_PADDING = 1,
	PITRACE_STEP, /* struct pitrace_step */
	PITRACE_VECTORS, /* The vector registers that go with the next step. */
	PITRACE_CODE, /* The bytes of the pending user instruction, which were unreadable before. */
	PITRACE_CLOCK,
	PITRACE_START, /* pid, tid, the parent's task or 0 */
	PITRACE_NAME, /* The process's name and the thread's, PITRACE_NAME_BYTES each. */
	PITRACE_EXEC, /* The new tid; the path. */
	PITRACE_EXIT, /* wait status */
	PITRACE_DETACHED,
	PITRACE_MAPS, /* Mappings changed. The thread waits until this record is consumed. */
	PITRACE_RESUME, /* stack pointer, CPU. Recording starts or resumes; the thread waits
			   likewise. */
	PITRACE_SYSCALL, /* number; six arguments. Completes the pending user instruction. */
	PITRACE_SIGNAL, /* signal, interrupted address, si_code; si_addr if it reports a fault */
	PITRACE_FAULT, /* vector, data address */
	PITRACE_INTERRUPT, /* vector */
	PITRACE_SWITCH_OUT, /* CPU */
	PITRACE_SWITCH_IN, /* CPU */
	PITRACE_GAP, /* enum pitrace_gap, instructions missing or 0 */
	PITRACE_OWN_CALL, /* return address; the kernel called the driver, which is left out */
	PITRACE_UNHANDLED_SIGNAL, /* As PITRACE_SIGNAL. */
	PITRACE_RESULT, /* number of a system call, its result or -errno */
};

enum pitrace_record_flag {
	PITRACE_IN_KERNEL = 1 << 0,
	PITRACE_COMPLETED = 1 << 1, /* Step: the pending instruction of its mode has completed. */
	PITRACE_LAST = 1 << 2, /* Step: this one does not become pending. */
	PITRACE_DIVERTED = 1 << 3, /* Event: the pending kernel instruction does not come next. */
	PITRACE_DORMANT = 1 << 4, /* Start: see PITRACE_AT_EXEC. */
	PITRACE_OUTSIDE = 1 << 5, /* Start, exec: recording waits for a function to be called. */
};

enum pitrace_gap {
	PITRACE_GAP_OUTSIDE_FUNCTION,
	PITRACE_GAP_KERNEL_ENTRY,
	PITRACE_GAP_KPROBE,
	PITRACE_GAP_SWITCH,
	PITRACE_GAP_PREEMPTED,
	PITRACE_GAP_RING_FULL,
	PITRACE_GAP_BUDGET,
	PITRACE_GAP_UNSAFE_INSTRUCTION,
	PITRACE_GAP_STEP_LOST,
	PITRACE_GAP_INTERRUPT,
	PITRACE_GAP_EXIT,
	PITRACE_GAP_COMPAT,
	PITRACE_GAP_PRIVILEGED_EXEC,
	PITRACE_GAP_NO_MEMORY,
	PITRACE_GAP_HYPERVISOR,
	PITRACE_GAP_NESTED_FAULT,
	PITRACE_GAP_FLOOD_KERNEL,
	PITRACE_GAP_FLOOD_HANDLER,
};

/* Written last, as one word that is zero until then. Sizes are multiples of 8. */
union pitrace_header {
	__u64 word;
	struct {
		__u16 size;
		__u8 kind; /* enum pitrace_kind */
		__u8 flags; /* enum pitrace_record_flag */
		__u32 task; /* Counts from 1 in each session. */
	};
};

/*
 * The state before an instruction, which is then pending: it has run only once a later record says
 * so. User and kernel mode each have one pending instruction.
 */
struct pitrace_step {
	union pitrace_header header;
	__u64 address;
	__u64 changed : 56; /* A bit for each register that differs from the task's last step. */
	__u64 code_bytes : 8;
	__u8 code[PITRACE_CODE_BYTES];
	__u64 values[];
};

struct pitrace_event {
	union pitrace_header header;
	__u64 time; /* CLOCK_MONOTONIC */
	__u64 numbers[3];
	__u64 data_bytes;
	__u8 data[];
};

/* Registers 0 to 15 are the general ones, in the order of their encoding. */
enum pitrace_x86_register {
	PITRACE_X86_FS_BASE =
		16, /* The bases are current only for an instruction that uses them. */
	PITRACE_X86_GS_BASE,
	PITRACE_X86_RFLAGS,
	PITRACE_X86_REGISTERS,
};

/* Registers 0 to 31 are the general ones. */
enum pitrace_power_register {
	PITRACE_POWER_LR = 32,
	PITRACE_POWER_CTR,
	PITRACE_POWER_XER,
	PITRACE_POWER_CR,
	PITRACE_POWER_REGISTERS,
};

#endif
