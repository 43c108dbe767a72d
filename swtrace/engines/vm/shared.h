/* SPDX-License-Identifier: MIT */
/*
 * The memory that the collector shares with the plugin. The emulator runs all of the guest's CPUs
 * in turn, in one thread, so there is one ring.
 */
#ifndef SWTRACE_ENGINES_VM_SHARED_H
#define SWTRACE_ENGINES_VM_SHARED_H

#include "swtrace/engines/emulator/records.h"
#include "swtrace/engines/vm/hypercall.h"

#define VM_MAX_CPUS 64
/* On x86-64 the rest lies above 4 GiB. */
#define VM_LOW_MEMORY (UINT64_C(2) << 30)

/* The kernel's functions at which the plugin learns what happens. */
enum vm_hook {
	VM_HOOK_SWITCH,
	VM_HOOK_NEW_TASK,
	VM_HOOK_EXEC,
	VM_HOOK_MAPPING,
	VM_HOOK_SIGNAL,
	VM_HOOK_EXIT,
	VM_HOOK_DEAD,
	/* A kernel may lack the rest. */
	VM_HOOK_COMPAT,
	VM_HOOK_CRASH,
	VM_HOOK_CRASH_RENAMED, /* The same function in later kernels. */
	VM_HOOK_VECTORS, /* No function: the table of exception handlers on aarch64. */
	VM_HOOK_COUNT,
};

/* A QEMU_MARKER_START also has the thread's serial number, its pid and its tid. */
enum vm_marker_kind {
	VM_MARKER_THREAD = QEMU_MARKER_OWN, /* The serial number of the one that runs from here. */
	VM_MARKER_REQUEST, /* An enum vm_request and its numbers, for the collector to serve. */
};

struct vm_shared {
	struct qemu_common common;
	/* The collector sets these before the emulator starts. */
	uint64_t memory_bytes;
	bool user_only, interrupts, whole_system, keeps_last;
	/* In an odd epoch the command is traced. In an even one, only what it asks for itself. */
	uint32_t epoch;
	uint32_t
		answer; /* enum vm_answer, to VM_REQUEST_SYMBOLS. With a yes come the next three. */
	uint64_t hooks[VM_HOOK_COUNT];
	uint32_t kernel_entry_count;
	uint64_t kernel_entries[QEMU_MAX_ENTRIES]; /* Of --kernel-function. */
	int32_t searching_pid;
	struct qemu_search search;
	struct qemu_ring_ends ends;
	_Alignas(QEMU_PAGE_BYTES) uint8_t ring[QEMU_RING_BYTES];
	uint8_t margin[QEMU_PAGE_BYTES]; /* The collector reads the ring in pieces of a fixed size.
					  */
};

#endif
